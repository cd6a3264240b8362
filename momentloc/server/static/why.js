// Explains the open moment: the score curve on the timeline, and the Why panel, which shows how the model read the
// sentence and how it scored each candidate.

import { currentAddress, openSpan } from "./address.js";
import { describeUnread } from "./answer_text.js";
import { byId, element } from "./dom.js";
import { formatSpan } from "./format.js";
import { drawScoreMap } from "./score_map.js";
import { get } from "./server.js";
import * as timeline from "./timeline.js";

// The video and sentence that were last asked about. A slow answer about any others is dropped.
let requestedKey = "";
let shownExplanation = null; // What `/api/v1/explanation` answered about them, once it has.

/**
 * Fetch and show the explanation of a sentence in a video, unless it is already on show and not `stale`.
 * `hasPictures` resolves to whether there is anything to explain.
 */
export async function explain(video, sentence, stale, hasPictures) {
  const key = JSON.stringify([video, sentence]);
  const isNew = key !== requestedKey;
  if (isNew) {
    draw(null);
  }
  // Two hits of one video and one sentence may have been found in different tracks.
  showReason();
  if (!isNew && !stale) {
    return;
  }
  requestedKey = key;

  let explanation = null;
  if (video && sentence && (await hasPictures())) {
    // The moment can be watched without an explanation, so a failure only hides the panel.
    explanation = await get("explanation", { video, sentence }).catch(() => null);
  }
  if (key === requestedKey) {
    draw(explanation);
    showReason();
  }
}

// The words and the map explain a search of the pictures, so a hit in speech or text shows its line in their place.
function showReason() {
  const address = currentAddress();
  const hasLine = Boolean(address.video && address.hit_line);
  const wasShown = hasLine && address.hit_track === "text";
  byId("why").hidden = !hasLine && !shownExplanation;
  byId("why-speech").hidden = !hasLine || wasShown;
  byId("why-text").hidden = !wasShown;
  byId("why-pictures").hidden = hasLine;
  byId("why-line").textContent = address.hit_line ?? "";
  byId("shown-words").hidden = !wasShown;
  byId("shown-line").textContent = address.hit_line ?? "";
}

function draw(explanation) {
  shownExplanation = explanation;
  timeline.setCurve(explanation?.curve ?? []);
  if (!explanation) {
    return;
  }

  // A model that has no attention gives every word a null weight.
  const weights = explanation.words.map((word) => word.weight ?? 0);
  const maxWeight = Math.max(...weights);
  const words = explanation.words.map((word) => wordElement(word, maxWeight));
  byId("words").replaceChildren(...words);

  const notes = [
    `In this video's pictures, the best moment is ${formatSpan(explanation.best)}, which is outlined.`,
    "The other cells start or end elsewhere. A stronger colour is a better score, and a click plays that moment.",
  ];
  if (maxWeight) {
    notes.push("The model paid more attention to the words with a stronger colour.");
  }
  if (explanation.unread.length > 0) {
    notes.push(describeUnread(explanation.unread));
  }
  byId("map-note").textContent = notes.join(" ");
  drawScoreMap(byId("map"), explanation, openSpan);
}

function wordElement(word, maxWeight) {
  const weight = word.weight ?? 0;
  const node = element("span", word.known ? "" : "unknown", word.token);
  node.style.setProperty("--weight", maxWeight ? weight / maxWeight : 0);
  if (!word.known) {
    node.title = "The model does not know this word, or stopped reading before it";
  } else if (maxWeight) {
    node.title = `attention ${weight.toFixed(2)}`;
  } else {
    node.title = "";
  }
  return node;
}
