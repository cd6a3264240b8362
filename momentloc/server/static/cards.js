// The cards of a grid. Each shows a hit or a whole video, and a click opens it in the player.

import { NO_MOMENT, navigate, openMoment } from "./address.js";
import { button, element, videoName } from "./dom.js";
import { formatSpan, formatTime } from "./format.js";
import { stillImage } from "./stills.js";

const LIKELY_CONFIDENCE = 0.5; // A lower confidence is written faintly.

/** Return the changes that put in the address how a hit was found. Collect and the Why panel read them. */
export function hitFacts(hit) {
  return {
    hit_track: hit.track ?? "",
    hit_line: hit.line ?? "",
    hit_score: hit.score ?? "",
    hit_confidence: hit.confidence ?? "",
  };
}

/** Make a list item for a hit. `addressChanges` are made when it is opened, and their `text` is also its caption. */
export function hitCard(hit, addressChanges = {}) {
  const span = [hit.start, hit.end];
  const still = stillImage(hit.video, (hit.start + hit.end) / 2);
  const picture = element("span", "picture", still, element("span", "badge"));

  const facts = element("span", "facts", hit.kind === "photo" ? "photo" : formatSpan(span));
  if (hit.line) {
    facts.append(element("span", "soft", hit.track === "text" ? "shown" : "speech"));
  }
  facts.append(confidenceOrScore(hit));

  const open = () => openMoment(hit.video, span, { ...hitFacts(hit), ...addressChanges });
  const card = button("card", open, picture, videoName(hit.video), facts);
  if (hit.confidence !== null && hit.confidence < LIKELY_CONFIDENCE) {
    card.classList.add("unlikely");
  } else if (hit.throughout) {
    card.append(element("span", "soft", "fits most of the video"));
  }

  if (addressChanges.text) {
    card.append(element("span", "said", addressChanges.text));
  } else if (hit.line && hit.track === "text") {
    card.append(element("span", "said", element("samp", "", hit.line)));
  } else if (hit.line) {
    card.append(element("span", "said", `“${hit.line}”`));
  }
  return element("li", "", card);
}

/** Make a list item for a whole video, recording or photo. */
export function videoCard(video, seconds, kind) {
  const picture = element("span", "picture", stillImage(video, seconds / 2)); // The first frame is often black.
  const facts = element("span", "facts", kind === "photo" ? "photo" : formatTime(seconds, 0));
  const open = () => navigate({ ...NO_MOMENT, video });
  return element("li", "", button("card", open, picture, videoName(video), facts));
}

function confidenceOrScore(hit) {
  const node = element("b", "");
  if (hit.confidence === null) {
    node.textContent = hit.score.toFixed(2);
    node.title = "score";
  } else {
    node.textContent = `${Math.round(100 * hit.confidence)}%`;
    node.title = "confidence";
  }
  return node;
}
