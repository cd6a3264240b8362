// The Results tab: the scorer's answer to each held-out label, worst first.

import { EXAMPLE, FILTERS, blank, go, here, onChange, openMoment, time } from "./address.js";
import { $, bar, button, counted, element, fill, range, videoName } from "./dom.js";
import { get } from "./server.js";

const PAGE = 50;
const TITLES = { val: "Validation queries", test: "Test queries" };
let drawn = 0;

const written = (spans) => spans.map((span) => span.map(time).join(",")).join(";");

function row({ video, sentence, truth, prediction, iou, duration }) {
  const asked = { ...blank([...EXAMPLE, ...FILTERS]), sentence, scope: video, truth: written(truth), guess: written([prediction]) };
  const node = button("open", () => openMoment(video, prediction, asked),
    element("span", "", element("b", "tag", `IoU ${iou.toFixed(2)}`), sentence),
    element("span", "facts", videoName(video), `truth ${truth.map((span) => range(...span)).join(", ")} · predicted ${range(...prediction)}`),
    element("span", "lane", ...truth.map((span) => bar("truth", span, [0, duration]))),
    element("span", "lane", bar("", prediction, [0, duration])));
  node.dataset.key = JSON.stringify([video, sentence, asked.truth]);
  return element("li", "", node);
}

function markChosen() {
  const { video, sentence, truth } = here(), key = JSON.stringify([video, sentence, truth]);
  for (const node of $("results-rows").querySelectorAll("button")) node.ariaCurrent = String(node.dataset.key === key);
}

onChange(async (address, { stale }) => {
  const top = Number(address.rows) || PAGE;
  if (stale) drawn = 0;
  markChosen();
  if (address.tab !== "results" || drawn === top) return;
  drawn = top;
  if (!$("results-rows").childElementCount) $("results-note").textContent = "Scoring…";
  try {
    const { results, count } = await get("/api/results", { top }), split = results[0]?.split;
    $("results-title").textContent = split ? `${TITLES[split] ?? `Queries of ${split}`}, worst first` : "";
    $("results-note").textContent = count ? `${counted(count, "query", "queries")}.` : "There are no labels to score yet.";
    fill($("results-rows"), results.map(row));
    $("more-results").hidden = results.length === count;
    markChosen();
  } catch (error) {
    drawn = 0;
    fill($("results-rows"), []);
    $("results-note").textContent = error.message;
  }
});
$("more-results").onclick = () => go({ rows: drawn + PAGE }, { replace: true });
