// The map of scores in the Why panel. Starts run down and ends run across, as in the 2D-TAN paper. Each axis has only
// the times at which some candidate starts or ends, in a few bands, so the cells stay large however long the video is.

import { element } from "./dom.js";
import { formatSpan, formatTime } from "./format.js";

const MAX_BANDS = 12; // Along each axis.

/** Fill a table with the candidates of what `/api/v1/explanation` answered. A click on a cell calls `onPick(span)`. */
export function drawScoreMap(table, explanation, onPick) {
  const candidates = explanation.map.map(([start, end, score]) => ({ span: [start, end], score }));
  const spans = candidates.length > 0 ? candidates.map((candidate) => candidate.span) : [explanation.best];
  const starts = bandsOf(spans.map(([start]) => start));
  const ends = bandsOf(spans.map(([, end]) => end));
  const cells = starts.map(() => ends.map(() => element("td", "")));

  function offer(span) {
    const [start, end] = span;
    const cell = cells[bandIndex(starts, start)][bandIndex(ends, end)];
    cell.title = formatSpan(span);
    cell.onclick = () => onPick(span);
    return cell;
  }

  // Better candidates come later, so each cell is left with the best of those that fall in it.
  candidates.sort((first, second) => first.score - second.score);
  const lowestScore = candidates[0]?.score;
  const scoreRange = candidates.at(-1)?.score - lowestScore;
  for (const { span, score } of candidates) {
    const strength = scoreRange > 0 ? (score - lowestScore) / scoreRange : 1;
    offer(span).style.setProperty("--strength", strength);
  }
  offer(explanation.best).classList.add("best");

  const corner = element("th", "", "end →", element("br", ""), "start ↓");
  const endHeadings = ends.map((seconds) => heading("col", seconds));
  const rows = starts.map((seconds, index) => element("tr", "", heading("row", seconds), ...cells[index]));
  table.replaceChildren(element("tr", "", corner, ...endHeadings), ...rows);
}

// Shares the distinct times evenly among the bands, and returns the first time of each band.
function bandsOf(times) {
  // The map's times are rounded and the best moment's are not, so they are compared as they are written.
  const distinct = [...new Set(times.map(toTenths))].sort((first, second) => first - second);
  const count = Math.min(distinct.length, MAX_BANDS);
  return Array.from({ length: count }, (_, band) => distinct[Math.floor((band * distinct.length) / count)]);
}

// The best moment may be a blend of several candidates, and so lie before the first band.
function bandIndex(bands, seconds) {
  const index = bands.findLastIndex((firstSeconds) => firstSeconds <= toTenths(seconds));
  return Math.max(index, 0);
}

function toTenths(seconds) {
  return Number(seconds.toFixed(1));
}

function heading(scope, seconds) {
  const node = element("th", "", element("span", "", formatTime(seconds)));
  node.scope = scope;
  return node;
}
