// Explains the open moment: the score curve on the timeline, and the Why panel, which shows how the model read the
// sentence and how it scored each candidate.

import { openSpan } from "./address.js";
import { byId, element } from "./dom.js";
import { formatSpan } from "./format.js";
import { drawScoreMap } from "./score_map.js";
import { get } from "./server.js";
import * as timeline from "./timeline.js";

// The video and sentence that were last asked about. A slow answer about any others is dropped.
let requestedKey = "";

/** Fetch and show the explanation of a sentence in a video, unless it is already on show and not `stale`. */
export async function explain(video, sentence, stale) {
  const key = JSON.stringify([video, sentence]);
  const isNew = key !== requestedKey;
  if (!isNew && !stale) {
    return;
  }
  if (isNew) {
    draw(null);
  }
  requestedKey = key;

  let explanation = null;
  if (video && sentence) {
    // The moment can be watched without an explanation, so a failure only hides the panel.
    explanation = await get("/api/why", { video, sentence }).catch(() => null);
  }
  if (key === requestedKey) {
    draw(explanation);
  }
}

function draw(explanation) {
  timeline.setCurve(explanation?.curve ?? []);
  byId("why").hidden = !explanation;
  if (!explanation) {
    return;
  }

  // A model that has no attention gives every word a null weight.
  const weights = explanation.words.map((word) => word.weight ?? 0);
  const maxWeight = Math.max(...weights);
  const words = explanation.words.map((word) => wordElement(word, maxWeight));
  byId("words").replaceChildren(...words);

  let note = `The outlined cell won in this video: ${formatSpan(explanation.best)}. `;
  note += "Each cell is a candidate near it, stronger for a higher score. ";
  if (maxWeight) {
    note += "Stronger words had more attention there.";
  }
  byId("map-note").textContent = note;
  drawScoreMap(byId("map"), explanation, openSpan);
}

function wordElement(word, maxWeight) {
  const weight = word.weight ?? 0;
  const node = element("span", word.known ? "" : "unknown", word.token);
  node.style.setProperty("--weight", maxWeight ? weight / maxWeight : 0);
  if (!word.known) {
    node.title = "unknown word";
  } else if (maxWeight) {
    node.title = `attention ${weight.toFixed(2)}`;
  } else {
    node.title = "";
  }
  return node;
}
