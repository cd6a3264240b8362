// The Results tab: the scorer's answer to each held-out label, worst first.

import {
  EXAMPLE_KEYS,
  FILTER_KEYS,
  OPTION_KEYS,
  cleared,
  currentAddress,
  encodeSpanList,
  navigate,
  onAddressChange,
  openMoment,
} from "./address.js";
import { button, byId, element, fillList, videoName } from "./dom.js";
import { formatCount, formatSpan, formatSpans } from "./format.js";
import { get } from "./server.js";
import { spanBar } from "./spans.js";

const PAGE_SIZE = 50; // How many rows are shown at first, and how many "Show more" adds.
const SPLIT_TITLES = { val: "Validation queries", test: "Test queries" };

const list = byId("results-rows");
const note = byId("results-note");

// How many rows were last requested, or 0 if they must be requested again.
let requestedRowCount = 0;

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
  if (list.childElementCount === 0) {
    note.textContent = "Scoring…";
  }
  try {
    const { results, count } = await get("/api/results", { top });
    showResults(results, count);
  } catch (error) {
    requestedRowCount = 0;
    fillList(list, []);
    note.textContent = error.message;
  }
}

function showResults(results, totalCount) {
  byId("results-title").textContent = titleOf(results[0]?.split);
  if (totalCount > 0) {
    note.textContent = `${formatCount(totalCount, "query", "queries")}.`;
  } else {
    note.textContent = "There are no labels to score yet.";
  }
  fillList(list, results.map(resultRow));
  byId("more-results").hidden = results.length === totalCount;
  markOpenRow();
}

function titleOf(split) {
  if (!split) {
    return "";
  }
  const queries = SPLIT_TITLES[split] ?? `Queries of ${split}`;
  return `${queries}, worst first`;
}

function resultRow({ video, sentence, truth, prediction, iou, duration }) {
  const tag = element("b", "tag", `IoU ${iou.toFixed(2)}`);
  const title = element("span", "", tag, sentence);
  const times = `truth ${formatSpans(truth)} · predicted ${formatSpan(prediction)}`;
  const facts = element("span", "facts", videoName(video), times);

  const wholeVideo = [0, duration];
  const truthBars = truth.map((span) => spanBar("truth", span, wholeVideo));
  const truthLane = element("span", "lane", ...truthBars);
  const predictionLane = element("span", "lane", spanBar("", prediction, wholeVideo));

  // Opening a row also searches for its sentence in its video.
  const addressChanges = {
    ...cleared([...EXAMPLE_KEYS, ...FILTER_KEYS, ...OPTION_KEYS]),
    sentence,
    scope: video,
    truth: encodeSpanList(truth),
    guess: encodeSpanList([prediction]),
  };
  const open = () => openMoment(video, prediction, addressChanges);
  const openButton = button("open", open, title, facts, truthLane, predictionLane);
  openButton.dataset.key = rowKey({ video, ...addressChanges });
  return element("li", "", openButton);
}

// A row is identified by what it puts in the address.
function rowKey({ video, sentence, truth }) {
  return JSON.stringify([video, sentence, truth]);
}

function markOpenRow() {
  const openKey = rowKey(currentAddress());
  for (const row of list.querySelectorAll("button")) {
    row.ariaCurrent = String(row.dataset.key === openKey);
  }
}

onAddressChange(update);
byId("more-results").onclick = () => navigate({ rows: requestedRowCount + PAGE_SIZE }, { replace: true });
