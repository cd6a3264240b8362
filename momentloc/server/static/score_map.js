// The map of scores in the Why panel. Each candidate span is a cell: its start runs down and its end runs across, as
// in the 2D-TAN paper. Sizes are in the canvas's own pixels.

import { formatSpan, formatTime } from "./format.js";

const AXIS_MARGIN = 84; // The room for labels, above the map and to its left.
const FAR_MARGIN = 12; // The room below the map and to its right.
const LABEL_GAP = 10; // Between the map and the times along its axes.
const TITLE_TOP = 8; // Above the title of the top axis.
const FONT_SIZE = 24;
const OUTLINE_WIDTH = 4;
const OUTLINE_COLOUR = "#d97706";
const SPARSE_CANDIDATE_COUNT = 100; // With fewer candidates, small cells are enlarged so that they can be seen.
const MIN_SPARSE_CELL_SIDE = 14;
const CELL_GAP = 2;
const MAX_GAPLESS_CELL_SIDE = 10; // Cells up to this size are drawn with no gap between them.

// Where a time is written along each axis, and how it is aligned on the top axis and on the left one.
const TICKS = [
  { fraction: 0, topAlign: "left", leftBaseline: "top" },
  { fraction: 0.5, topAlign: "center", leftBaseline: "middle" },
  { fraction: 1, topAlign: "right", leftBaseline: "bottom" },
];

/** Draw the candidates of what `/api/why` answered. A click calls `onPick(span)` with the nearest one. */
export function drawScoreMap(canvas, explanation, onPick) {
  const candidates = explanation.map.map(([start, end, score]) => ({ span: [start, end], score }));
  const grid = layOutGrid(canvas, explanation);
  const style = getComputedStyle(canvas);
  const context = canvas.getContext("2d");
  context.reset();
  drawCells(context, grid, style, candidates);
  drawOutline(context, grid, explanation.best);
  drawAxes(context, grid, style);

  canvas.onmousemove = (event) => {
    const { span, score } = nearestCandidate(event, grid, candidates);
    canvas.title = `${formatSpan(span)}, score ${score.toFixed(3)}`;
  };
  canvas.onclick = (event) => {
    const { span } = nearestCandidate(event, grid, candidates);
    onPick(span);
  };
}

function layOutGrid(canvas, explanation) {
  const [fromSeconds, toSeconds] = explanation.map_seconds;
  const cellSeconds = explanation.cell_seconds;
  const side = canvas.width - AXIS_MARGIN - FAR_MARGIN;
  const pixelsPerSecond = side / (toSeconds - fromSeconds);
  const cellSide = cellSeconds * pixelsPerSecond;

  let paintedSide = cellSide;
  if (explanation.map.length < SPARSE_CANDIDATE_COUNT && cellSide < MIN_SPARSE_CELL_SIDE) {
    paintedSide = MIN_SPARSE_CELL_SIDE;
  } else if (cellSide > MAX_GAPLESS_CELL_SIDE) {
    paintedSide = cellSide - CELL_GAP;
  }
  return { fromSeconds, toSeconds, cellSeconds, side, cellSide, paintedSide };
}

// Returns the top left corner of a span's cell. The row is the span's first step, and the column is its last.
function cellCorner(grid, [start, end]) {
  const row = Math.round((start - grid.fromSeconds) / grid.cellSeconds);
  const stepsToEnd = Math.round((end - grid.fromSeconds) / grid.cellSeconds);
  const column = Math.max(stepsToEnd - 1, 0);
  const x = AXIS_MARGIN + column * grid.cellSide;
  const y = AXIS_MARGIN + row * grid.cellSide;
  return [x, y];
}

function drawCells(context, grid, style, candidates) {
  const scores = candidates.map((candidate) => candidate.score);
  const maxScore = Math.max(...scores) || 1;

  function paint(span, colourName, opacity) {
    const [x, y] = cellCorner(grid, span);
    context.fillStyle = style.getPropertyValue(colourName);
    context.globalAlpha = opacity;
    context.fillRect(x, y, grid.paintedSide, grid.paintedSide);
  }

  for (const { span, score } of candidates) {
    paint(span, "--wash", 1);
    paint(span, "--accent", score / maxScore);
  }
  context.globalAlpha = 1;
}

function drawOutline(context, grid, span) {
  const [x, y] = cellCorner(grid, span);
  context.lineWidth = OUTLINE_WIDTH;
  context.strokeStyle = OUTLINE_COLOUR;
  context.strokeRect(x, y, grid.paintedSide, grid.paintedSide);
}

function drawAxes(context, grid, style) {
  context.fillStyle = style.getPropertyValue("--soft");
  context.font = `${FONT_SIZE}px ${style.fontFamily}`;

  const labelEdge = AXIS_MARGIN - LABEL_GAP;
  const maxLabelWidth = labelEdge;
  for (const { fraction, topAlign, leftBaseline } of TICKS) {
    const seconds = grid.fromSeconds + fraction * (grid.toSeconds - grid.fromSeconds);
    const label = formatTime(seconds, 0);
    const position = AXIS_MARGIN + fraction * grid.side;

    context.textAlign = topAlign;
    context.textBaseline = "bottom";
    context.fillText(label, position, labelEdge);

    context.textAlign = "right";
    context.textBaseline = leftBaseline;
    context.fillText(label, labelEdge, position, maxLabelWidth);
  }

  context.textAlign = "center";
  context.textBaseline = "top";
  context.fillText("end →", AXIS_MARGIN + grid.side / 2, TITLE_TOP);
  context.fillText("start ↓", AXIS_MARGIN / 2, AXIS_MARGIN + grid.side / 4);
}

function nearestCandidate(event, grid, candidates) {
  // The canvas is shown smaller than it is drawn.
  const canvas = event.currentTarget;
  const scale = canvas.width / canvas.clientWidth;
  const pointerX = event.offsetX * scale;
  const pointerY = event.offsetY * scale;

  function distanceTo(candidate) {
    const [x, y] = cellCorner(grid, candidate.span);
    const centreX = x + grid.cellSide / 2;
    const centreY = y + grid.cellSide / 2;
    return Math.hypot(centreX - pointerX, centreY - pointerY);
  }

  let nearest = candidates[0];
  for (const candidate of candidates) {
    if (distanceTo(candidate) < distanceTo(nearest)) {
      nearest = candidate;
    }
  }
  return nearest;
}
