// Under the player: a filmstrip, the score curve, other hits, and the moment with its two handles.

import { $, bar, clock, element, place, range, share } from "./dom.js";
import { frameSeconds, frameStart, lastFrame, player, seek } from "./player.js";
import { still } from "./server.js";

const STILLS = 8, ZOOM_MARGIN_SECONDS = 5;

const state = { video: null, view: [0, 1], span: null, curve: [], lanes: [], onTrim: () => {} };

export const onTrim = (listener) => { state.onTrim = listener; };

export function show(video, span, zoomed) {
  const margin = span ? Math.max((span[1] - span[0]) / 2, ZOOM_MARGIN_SECONDS) : 0;
  const view = zoomed && span ? [Math.max(span[0] - margin, 0), Math.min(span[1] + margin, video.duration)] : [0, video.duration];
  const same = state.video === video && String(view) === String(state.view);
  Object.assign(state, { video, view });
  if (!same) drawScale();
  select(span);
}

export function clear() {
  Object.assign(state, { video: null, curve: [], lanes: [] });
  for (const id of ["filmstrip", "ticks"]) $(id).replaceChildren();
  select(null);
}

export function decorate(parts) {
  Object.assign(state, parts);
  select(state.span);
}

export function select(span) {
  const { view, curve, video } = state;
  state.span = span;
  $("range").textContent = span ? range(...span, 2) : "";
  for (const id of ["selection", "start-handle", "end-handle"]) $(id).hidden = !span;
  if (span) place($("selection"), span, view);
  ["start-handle", "end-handle"].forEach((id, end) => {
    if (!span) return;
    $(id).style.left = `${100 * share(span[end], view)}%`;
    Object.assign($(id), { ariaValueNow: span[end], ariaValueMax: video.duration, ariaValueText: clock(span[end], 2) });
  });
  const x = (n) => (((n + 0.5) / curve.length) * video.duration - view[0]) / (view[1] - view[0]);
  const points = video ? curve.map((value, n) => `L${x(n)} ${1 - 0.95 * value}`).join("") : "";
  $("curve").firstElementChild.setAttribute("d", points && `M${x(0)} 1${points}V1Z`);
  const inView = ([start, end]) => end > view[0] && start < view[1];
  $("lanes").replaceChildren(...state.lanes.filter(({ spans }) => spans.length).map(({ kind, spans }) =>
    element("div", "lane", ...spans.filter(inView).map((each) => bar(kind, each, view)))));
}

function drawScale() {
  const [from, to] = state.view, at = (part) => from + part * (to - from);
  const stills = state.video.problem ? [] : [...Array(STILLS).keys()].map((n) => still(state.video.id, at((n + 0.5) / STILLS)));
  const draw = () => $("filmstrip").replaceChildren(...stills);
  // The moment itself is wanted first.
  $("filmstrip").replaceChildren();
  player.oncanplay = player.readyState < 3 ? () => { player.oncanplay = null; draw(); } : null;
  if (!player.oncanplay) draw();
  $("ticks").replaceChildren(...[0, 0.25, 0.5, 0.75, 1].map((part) => element("span", "", clock(at(part), to - from < 20 ? 1 : 0))));
}

function secondsAt(event) {
  const box = $("timeline").getBoundingClientRect(), [from, to] = state.view;
  return from + share(event.clientX, [box.left, box.right]) * (to - from);
}

// Ends fall on frames, and the player shows the first or the last frame that is in.
function move(end, seconds) {
  const span = [...state.span], frame = frameSeconds(), snapped = frameStart(seconds + frame / 2);
  span[end] = end ? Math.min(Math.max(snapped, span[0] + frame), state.video.duration) : Math.max(Math.min(snapped, span[1] - frame), 0);
  select(span);
  player.pause();
  seek(end ? lastFrame(span) : span[0]);
}

$("timeline").onpointerdown = (event) => {
  if (!state.video || event.button) return;
  const end = [$("start-handle"), $("end-handle")].indexOf(event.target);
  const grip = end < 0 ? 0 : state.span[end] - secondsAt(event);
  const follow = (moved) => (end < 0 ? seek(secondsAt(moved)) : move(end, secondsAt(moved) + grip));
  $("timeline").setPointerCapture(event.pointerId);
  $("timeline").onpointermove = follow;
  $("timeline").onlostpointercapture = () => {
    $("timeline").onpointermove = null;
    if (end >= 0) state.onTrim(state.span);
  };
  if (end < 0) follow(event);
};

["start-handle", "end-handle"].forEach((id, end) => {
  $(id).onkeydown = (event) => {
    const direction = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    move(end, state.span[end] + direction * (event.shiftKey ? 1 : frameSeconds()));
    state.onTrim(state.span);
  };
});

for (const event of ["tick", "timeupdate", "seeking"]) {
  player.addEventListener(event, () => {
    $("playhead").style.left = `${100 * share(player.currentTime, state.view)}%`;
    $("clock").textContent = clock(player.currentTime, 2);
  });
}
