// The timeline under the player: a filmstrip, the score curve, lanes of other spans, and the selected span with a
// handle at each end.

import { byId, element } from "./dom.js";
import { formatSpan, formatTime } from "./format.js";
import { EDGE_SECONDS, frameAt, inTurn, nearestEdge, wholeFrames } from "./frames.js";
import { player, seek, seekToLastFrame } from "./playback.js";
import { placeAt, placeOver, spanBar } from "./spans.js";
import { stillImage } from "./stills.js";

const STILL_COUNT = 8; // How many frames the filmstrip shows.
const MIN_ZOOM_MARGIN_SECONDS = 5; // A zoomed view shows at least this much on each side of the span.
const ZOOM_SLACK = 0.1; // A zoomed view follows a trim once it is off by this share of its width.
const CURVE_HEIGHT = 0.95; // The share of its box that the curve fills at the highest score.
const TICK_FRACTIONS = [0, 0.25, 0.5, 0.75, 1]; // Where along the view a time is written.
const SHORT_VIEW_SECONDS = 20; // In a shorter view, those times show tenths of a second.
const SHIFT_STEP_SECONDS = 1; // With Shift, an arrow key moves a handle this far, and not by one frame.
const ARROW_DIRECTIONS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };
const MAIN_BUTTON = 0; // The left button of a mouse, a finger or a pen.

const timeline = byId("timeline");
const startHandle = byId("start-handle");
const endHandle = byId("end-handle");

const state = {
  video: null, // What `/api/v1/videos/details` answered.
  view: [0, 1], // The span of the video that the timeline's width stands for.
  isZoomed: false,
  span: null, // The selected span.
  curve: [],
  lanes: [],
  onTrim: () => {},
};

/** Have `listener(span)` called whenever the user has finished moving a handle. */
export function onTrim(listener) {
  state.onTrim = listener;
}

/** Show a video with a span selected, or none if it is null. `isZoomed` shows only the span's surroundings. */
export function show(video, span, isZoomed) {
  const view = isZoomed && span ? viewAround(span, video.duration) : [0, video.duration];
  const isSameView = state.video === video && String(view) === String(state.view);
  state.video = video;
  state.isZoomed = isZoomed;
  state.view = view;
  state.span = span;
  if (!isSameView) {
    drawFilmstrip();
    drawTicks();
    drawPlayhead();
  }
  drawOverlays();
}

/** Show no video. */
export function clear() {
  state.video = null;
  state.curve = [];
  state.lanes = [];
  byId("filmstrip").replaceChildren();
  byId("ticks").replaceChildren();
  select(null);
}

/** Select a span, or none if it is null. A zoomed view follows it, unless it has hardly moved. */
export function select(span) {
  if (span && state.video && state.isZoomed && !viewSuits(span)) {
    show(state.video, span, true);
  } else {
    state.span = span;
    drawOverlays();
  }
}

/** Show a curve of scores from 0 to 1, evenly spaced along the whole video. */
export function setCurve(curve) {
  state.curve = curve;
  drawOverlays();
}

/** Show lanes of bars. Each lane is `{ className, spans }`. */
export function setLanes(lanes) {
  state.lanes = lanes;
  drawOverlays();
}

function viewAround([start, end], durationSeconds) {
  const marginSeconds = Math.max((end - start) / 2, MIN_ZOOM_MARGIN_SECONDS);
  const from = Math.max(start - marginSeconds, 0);
  const to = Math.min(end + marginSeconds, durationSeconds);
  return [from, to];
}

function viewSuits(span) {
  const [start, end] = span;
  const [from, to] = state.view;
  const [bestFrom, bestTo] = viewAround(span, state.video.duration);
  const offSeconds = Math.max(Math.abs(bestFrom - from), Math.abs(bestTo - to));
  return from <= start && end <= to && offSeconds < ZOOM_SLACK * (to - from);
}

function secondsAtFraction(fraction) {
  const [from, to] = state.view;
  return from + fraction * (to - from);
}

// Beside the timeline, the time lies outside the view.
function secondsAtPointer(event) {
  const box = timeline.getBoundingClientRect();
  return secondsAtFraction((event.clientX - box.left) / box.width);
}

// Drawing

function drawFilmstrip() {
  const stills = [];
  if (!state.video.problem && state.video.kind === "video") {
    for (let index = 0; index < STILL_COUNT; index += 1) {
      const seconds = secondsAtFraction((index + 0.5) / STILL_COUNT);
      stills.push(stillImage(state.video.id, seconds));
    }
  }

  function showStills() {
    player.oncanplay = null;
    byId("filmstrip").replaceChildren(...stills);
  }

  // Stills load as soon as they are shown, so they wait until the video itself can play.
  if (player.readyState < HTMLMediaElement.HAVE_FUTURE_DATA) {
    byId("filmstrip").replaceChildren();
    player.oncanplay = showStills;
  } else {
    showStills();
  }
}

function drawTicks() {
  const [from, to] = state.view;
  const decimals = to - from < SHORT_VIEW_SECONDS ? 1 : 0;
  const ticks = TICK_FRACTIONS.map((fraction) => {
    const time = formatTime(secondsAtFraction(fraction), decimals);
    return element("span", "", time);
  });
  byId("ticks").replaceChildren(...ticks);
}

function drawOverlays() {
  drawSelection();
  byId("curve").firstElementChild.setAttribute("d", curvePath());
  drawLanes();
}

function drawSelection() {
  const { span } = state;
  const selection = byId("selection");
  byId("range").textContent = span ? formatSpan(span, 2) : "";
  selection.hidden = !span;
  startHandle.hidden = !span;
  endHandle.hidden = !span;
  if (span) {
    const [start, end] = span;
    placeOver(selection, span, state.view);
    drawHandle(startHandle, start);
    drawHandle(endHandle, end);
  }
}

function drawHandle(handle, seconds) {
  placeAt(handle, seconds, state.view);
  handle.ariaValueNow = seconds;
  handle.ariaValueMax = state.video.duration;
  handle.ariaValueText = formatTime(seconds, 2);
}

// Returns an SVG path around the area under the curve, in a box of 1 by 1 whose y runs downwards.
function curvePath() {
  const { curve, video } = state;
  if (!video || curve.length === 0) {
    return "";
  }
  const [from, to] = state.view;

  function xOf(index) {
    const seconds = ((index + 0.5) / curve.length) * video.duration;
    return (seconds - from) / (to - from);
  }

  const segments = curve.map((score, index) => `L${xOf(index)} ${1 - CURVE_HEIGHT * score}`);
  return `M${xOf(0)} 1${segments.join("")}V1Z`;
}

function drawLanes() {
  const [from, to] = state.view;
  const lanes = [];
  for (const { className, spans } of state.lanes) {
    if (spans.length > 0) {
      const spansInView = spans.filter(([start, end]) => end > from && start < to);
      const bars = spansInView.map((span) => spanBar(className, span, state.view));
      lanes.push(element("div", "lane", ...bars));
    }
  }
  byId("lanes").replaceChildren(...lanes);
}

function drawPlayhead() {
  placeAt(byId("playhead"), player.currentTime, state.view);
  byId("clock").textContent = formatTime(player.currentTime, 2);
}

// Seeking and trimming

function handleSeconds(handle) {
  const [start, end] = state.span;
  return handle === startHandle ? start : end;
}

// The handle snaps to the nearest edge of a frame, and the span keeps at least one frame.
async function spanWithHandleAt(handle, seconds) {
  const [start, end] = await wholeFrames(state.span);
  const edge = await nearestEdge(seconds);
  if (handle === startHandle) {
    const [latest] = await frameAt(end - EDGE_SECONDS);
    return [Math.min(edge, latest), end];
  }
  const [, earliest] = await frameAt(start + EDGE_SECONDS);
  return [start, Math.max(edge, earliest)];
}

// The player then shows the frame just inside that handle. The view stays, since it must not move under a drag.
async function moveHandle(handle, seconds) {
  const oldSpan = state.span;
  player.pause();
  const span = await spanWithHandleAt(handle, seconds);
  if (String(state.span) !== String(oldSpan)) {
    return; // Another moment was opened while the frames were fetched.
  }
  state.span = span;
  drawSelection();
  if (handle === startHandle) {
    seek(span[0]);
  } else {
    seekToLastFrame(span);
  }
}

function followPointer(press, onMove, onRelease = () => {}) {
  timeline.setPointerCapture(press.pointerId);
  timeline.onpointermove = onMove;
  timeline.onlostpointercapture = () => {
    timeline.onpointermove = null;
    onRelease();
  };
}

function dragHandle(press) {
  const handle = press.target;
  // The handle keeps its distance from the pointer, so that it does not jump when it is grabbed.
  const offsetSeconds = handleSeconds(handle) - secondsAtPointer(press);
  let wantedSeconds = null;

  // Moves that come while frames are being fetched are skipped, all but the latest.
  async function catchUp() {
    const seconds = wantedSeconds;
    wantedSeconds = null;
    if (seconds !== null) {
      await moveHandle(handle, seconds);
    }
  }

  function onMove(event) {
    const [from, to] = state.view;
    const pointerSeconds = secondsAtPointer(event);
    wantedSeconds = pointerSeconds + offsetSeconds;
    // The screen may end just beside the timeline, so a pointer at an end of the timeline takes the handle there too.
    if (handle === startHandle && pointerSeconds <= from) {
      wantedSeconds = Math.min(wantedSeconds, from);
    } else if (handle === endHandle && pointerSeconds >= to) {
      wantedSeconds = Math.max(wantedSeconds, to);
    }
    inTurn(catchUp);
  }

  followPointer(press, onMove, () => inTurn(() => state.onTrim(state.span)));
}

function dragPlayhead(press) {
  const seekToPointer = (event) => seek(secondsAtPointer(event));
  followPointer(press, seekToPointer);
  seekToPointer(press);
}

function startDragging(press) {
  if (!state.video || press.button !== MAIN_BUTTON) {
    return;
  }
  if (press.target === startHandle || press.target === endHandle) {
    dragHandle(press);
  } else {
    dragPlayhead(press);
  }
}

function moveHandleByKey(event) {
  const direction = ARROW_DIRECTIONS[event.key];
  if (!direction) {
    return;
  }
  event.preventDefault();
  const handle = event.currentTarget;
  inTurn(async () => {
    const seconds = handleSeconds(handle);
    const [start, end] = await frameAt(seconds + direction * EDGE_SECONDS);
    // A step is at least a frame, even where a frame lasts longer than a step with Shift.
    const frameStepSeconds = direction > 0 ? end - seconds : seconds - start;
    const stepSeconds = Math.max(frameStepSeconds, event.shiftKey ? SHIFT_STEP_SECONDS : 0);
    await moveHandle(handle, seconds + direction * stepSeconds);
    state.onTrim(state.span);
  });
}

timeline.onpointerdown = startDragging;
startHandle.onkeydown = moveHandleByKey;
endHandle.onkeydown = moveHandleByKey;
for (const type of ["tick", "timeupdate", "seeking"]) {
  player.addEventListener(type, drawPlayhead);
}
