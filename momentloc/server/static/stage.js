// The open moment: what the address says, shown in the player, and the controls that trim it.

import { EXAMPLE, NO_MOMENT, blank, go, here, onChange, time } from "./address.js";
import { $, button, clock, complain, element, iou, range } from "./dom.js";
import * as playing from "./player.js";
import { download, get } from "./server.js";
import * as timeline from "./timeline.js";
import { showWhy } from "./why.js";

const { player } = playing;
const MARKED_SECONDS = 5; // of a moment that has only one end so far
const LONG_SECONDS = 600; // a longer video opens zoomed

const state = { id: undefined, loading: null, video: null, span: "", explained: "", text: undefined, hits: [] };

export function spanOf({ start, end }) {
  return Number(start) >= 0 && Number(end) > Number(start) ? [Number(start), Number(end)] : null;
}

function spansIn(text = "") {
  return text.split(";").map((pair) => pair.split(",")).map(([start, end]) => spanOf({ start, end })).filter(Boolean);
}

export function showHits(hits) {
  state.hits = hits;
  drawLanes(here());
}

function drawLanes(address) {
  const [truth, guess] = [spansIn(address.truth), spansIn(address.guess)];
  const hits = state.hits.filter((hit) => hit.video === address.video).map((hit) => [hit.start, hit.end]);
  timeline.decorate({ lanes: [{ kind: "truth", spans: truth }, { kind: "", spans: guess.length ? guess : hits }] });
  const span = spanOf(address);
  $("versus").textContent = truth.length && span
    ? `IoU ${Math.max(...truth.map((each) => iou(each, span))).toFixed(2)} with the truth, ${truth.map((each) => range(...each)).join(", ")}` : "";
}

function open(id, span) {
  Object.assign(state, { id, video: null, span: "" });
  playing.unload();
  timeline.clear();
  drawTranscript([]);
  $("playing").textContent = id ?? "";
  if (!id) return;
  playing.note("Loading…");
  const loading = state.loading = get("/api/video", { id }).then((video) => {
    if (state.loading !== loading || state.id !== id) return;
    state.video = video;
    $("zoom").ariaPressed = String(video.duration > LONG_SECONDS);
    playing.load(video, span?.[0] ?? 0);
    drawTranscript(video.lines);
  }, (error) => state.loading === loading && playing.note(error.message, true));
}

async function update(address, { play, stale, retry }) {
  const span = spanOf(address), text = address.text ?? address.sentence ?? "";
  $("monitor").hidden = !address.video;
  $("stage-hint").hidden = Boolean(address.video);
  document.body.classList.toggle("watching", Boolean(address.video));
  $("accept").textContent = address.editing ? "Save" : "Accept";
  if (play || text !== state.text) $("label").value = state.text = text;
  if (address.video !== state.id || ((play || retry) && playing.hasFailed())) open(address.video, span);
  explain(address.video, text, stale);
  await state.loading;
  if (!state.video || JSON.stringify(address) !== JSON.stringify(here())) return;
  if (play || String(span) !== state.span) {
    if (play && span) playing.playSpan(span);
    else if (span) {
      player.pause();
      playing.seek(span[0]);
    }
    timeline.show(state.video, span, $("zoom").ariaPressed === "true");
  }
  state.span = String(span);
  drawLanes(address);
}

async function explain(video, sentence, stale) {
  const key = JSON.stringify([video, sentence]);
  if (key === state.explained && !stale) return;
  const draw = (why) => {
    timeline.decorate({ curve: why?.curve ?? [] });
    showWhy(why, (span) => go({ start: time(span[0]), end: time(span[1]) }, { play: true }));
  };
  if (key !== state.explained) draw(null);
  state.explained = key;
  const why = video && sentence ? await get("/api/why", { video, sentence }).catch(() => null) : null;
  if (key === state.explained) draw(why);
}

function drawTranscript(lines) {
  $("transcript").hidden = !lines.length;
  $("lines").replaceChildren(...lines.map((line) => element("li", "", button("",
    () => go({ start: time(line.start), end: time(line.end) }, { play: true }),
    element("span", "soft", clock(line.start, 0)), line.text))));
}

function followTranscript() {
  const index = state.video?.lines.findLastIndex((line) => line.start <= player.currentTime) ?? -1;
  const [before, now] = [$("lines").querySelector(".chosen"), $("lines").children[index]];
  if (!now || now === before) return;
  before?.classList.remove("chosen");
  now.classList.add("chosen");
  $("lines").scrollTop = now.offsetTop - $("lines").clientHeight / 3;
}

// Trimming leaves the player where it is, and adds no step to the history.
function trim(span) {
  const [start, end] = span.map(time);
  state.span = String(spanOf({ start, end }));
  timeline.select(span);
  playing.keepTo(span);
  go({ start, end }, { replace: true });
}

function mark(end) {
  if (!state.video) return;
  const [start, stop] = spanOf(here()) ?? [Infinity, -Infinity], frame = playing.frameStart(), { duration } = state.video;
  const after = Math.min(frame + playing.frameSeconds(), duration);
  if (end) trim([start < after ? start : Math.max(after - MARKED_SECONDS, 0), after]);
  else trim([frame, stop > frame ? stop : Math.min(frame + MARKED_SECONDS, duration)]);
}

function toggle(id, action) {
  $(id).onclick = () => {
    $(id).ariaPressed = String($(id).ariaPressed !== "true");
    action($(id).ariaPressed === "true");
  };
}

export function withMoment(action) {
  return async () => {
    const address = here(), span = spanOf(address);
    try {
      if (!span) throw new Error("Mark a moment first, with In and Out.");
      await action({ video: address.video, start: span[0], end: span[1], sentence: $("label").value });
    } catch (error) {
      complain(error);
    }
  };
}

onChange(update);
timeline.onTrim(trim);
player.addEventListener("timeupdate", followTranscript);
player.onplay = player.onpause = player.onemptied = () => { $("play").textContent = player.paused ? "Play" : "Pause"; };
player.onclick = playing.playOn;
$("play").onclick = () => (player.paused && spanOf(here()) ? playing.playSpan(spanOf(here())) : playing.playOn());
$("back").onclick = () => playing.step(-1);
$("forward").onclick = () => playing.step(1);
$("mark-in").onclick = () => mark(0);
$("mark-out").onclick = () => mark(1);
$("retry").onclick = () => update(here(), { play: true });
$("close").onclick = () => go(NO_MOMENT);
toggle("loop", playing.loop);
toggle("mute", (muted) => { player.muted = muted; });
toggle("zoom", (zoomed) => state.video && timeline.show(state.video, spanOf(here()), zoomed));
$("download").onclick = withMoment((moment) => download("/download/clip", moment));
$("export-transcript").onclick = () => download("/download/transcript", { video: state.id }).catch(complain);
$("like").onclick = withMoment(({ video, start, end }) => go({
  ...blank([...EXAMPLE, "tab", "sentence", "top", "scope", "truth", "guess"]), like: video, like_start: start, like_end: end,
}));
