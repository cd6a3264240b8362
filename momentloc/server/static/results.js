// The Results tab: the moment that is found for each labelled sentence, beside its labels, worst first.

import { currentAddress, encodeSpanList, navigate, onAddressChange, openMoment } from "./address.js";
import { hitFacts } from "./cards.js";
import { button, byId, element, fillList, videoName } from "./dom.js";
import { formatCount, formatSpan } from "./format.js";
import { makeOneTabStop } from "./list_keys.js";
import { get } from "./server.js";
import { spanBar } from "./spans.js";

const PAGE_SIZE = 50; // How many rows are shown at first, and how many "Show more" adds.

const list = byId("results-rows");
const note = byId("results-note");

let requestedRowCount = 0; // How many rows were last requested, or 0 if they must be requested again.
let requestCount = 0; // An answer to any request but the latest is dropped.

async function update(address, { stale }) {
  if (stale) {
    requestedRowCount = 0;
  }
  markOpenRow();
  const top = Number(address.rows) || PAGE_SIZE;
  if (address.tab !== "results" || top === requestedRowCount) {
    return;
  }

  requestedRowCount = top;
  requestCount += 1;
  const requestNumber = requestCount;
  if (list.childElementCount === 0) {
    note.textContent = "Scoring…";
  }
  try {
    const answer = await get("results", { top });
    if (requestNumber === requestCount) {
      showResults(answer);
    }
  } catch (error) {
    if (requestNumber === requestCount) {
      requestedRowCount = 0;
      fillList(list, []);
      note.textContent = error.message;
    }
  }
}

function showResults(answer) {
  const { results, count } = answer;
  byId("results-title").textContent = count > 0 ? `${titleOf(answer)}, worst first` : "";
  note.textContent = noteOf(answer);
  fillList(list, results.map(resultRow));
  byId("more-results").hidden = results.length === count;
  markOpenRow();
  updateOpenTruth(results);
}

// Labels that the model has learnt from test nothing, whichever split they are in.
function titleOf(answer) {
  return isSetAside(answer) && answer.seen_in_training === 0 ? "Test labels" : "Labels";
}

// The server scores one split that is kept from training. If there is none, it scores every label.
function isSetAside({ splits }) {
  return splits.length === 1 && splits[0] !== "train";
}

function noteOf(answer) {
  if (answer.count === 0) {
    return "There are no labels to score yet. Accept a hit, or import some.";
  }
  const sentences = formatCount(answer.count, "sentence");
  const seenCount = answer.seen_in_training;
  if (seenCount > 0) {
    const which = seenCount === answer.count ? "all" : seenCount.toLocaleString("en");
    return `${sentences}. The model learnt from the videos of ${which} of them, so expect less on new videos.`;
  }
  if (isSetAside(answer)) {
    return `${sentences}, from only the videos that are set aside for testing.`;
  }
  return `${sentences}. No video is set aside for testing yet, so every label is scored.`;
}

function resultRow(result) {
  const { video, sentence, truth, prediction, iou, duration } = result;
  const tag = element("b", "tag", `${Math.round(100 * iou)}% overlap`);
  const title = element("span", "", tag, sentence);
  const facts = element("span", "facts", videoName(video), `found ${formatSpan(prediction)}`);
  if (result.seen_in_training) {
    facts.append(element("span", "", "learnt from"));
  }

  const wholeVideo = [0, duration];
  const truthBars = truth.map((span) => spanBar("truth", span, wholeVideo));
  const truthLane = element("span", "lane", ...truthBars);
  const predictionLane = element("span", "lane", spanBar("", prediction, wholeVideo));

  // A row gives the moment its own sentence, and leaves the Find tab's search alone.
  const addressChanges = { text: sentence, truth: encodeSpanList(truth), guess: encodeSpanList([prediction]) };
  const open = () => openMoment(video, prediction, { ...addressChanges, ...hitFacts({ track: "pictures" }) });
  const openButton = button("open", open, title, facts, truthLane, predictionLane);
  const labelButtons = result.labels.flatMap((label) => buttonsOfLabel(label, addressChanges));

  const row = element("li", "", openButton, ...labelButtons);
  row.dataset.key = rowKey(video, sentence);
  return row;
}

// A label of several moments cannot be corrected, because saving one of them would lose the others.
function buttonsOfLabel(label, addressChanges) {
  const editing = label.moments.length === 1 ? `${label.id}:${label.kind}` : "";
  const action = editing ? "Play or correct the label" : "Play the label";
  return label.moments.map((span) => {
    const open = () => openMoment(label.video, span, { ...addressChanges, editing });
    const labelButton = button("truth-button", open, `${action} ${formatSpan(span)}`);
    labelButton.dataset.id = label.id;
    return labelButton;
  });
}

function rowKey(video, sentence) {
  return JSON.stringify([video, sentence]);
}

// Returns the key of the row that the open moment came from, if it came from one.
function openRowKey() {
  const { video, text, sentence, guess } = currentAddress();
  return guess ? rowKey(video, text ?? sentence) : null;
}

function markOpenRow() {
  const openKey = openRowKey();
  const openLabelIds = currentAddress().editing?.match(/\d+/g) ?? [];
  for (const row of list.children) {
    const isOpen = row.dataset.key === openKey;
    row.querySelector(".open").ariaCurrent = String(isOpen);
    for (const labelButton of row.querySelectorAll(".truth-button")) {
      labelButton.ariaCurrent = String(isOpen && openLabelIds.includes(labelButton.dataset.id));
    }
  }
}

// The player draws the truth that the address holds, which a correction has just outdated.
function updateOpenTruth(results) {
  const openKey = openRowKey();
  const result = results.find(({ video, sentence }) => rowKey(video, sentence) === openKey);
  const truth = result && encodeSpanList(result.truth);
  if (truth && truth !== currentAddress().truth) {
    navigate({ truth }, { replace: true });
  }
}

onAddressChange(update);
makeOneTabStop(list);
byId("more-results").onclick = () => navigate({ rows: requestedRowCount + PAGE_SIZE }, { replace: true });
