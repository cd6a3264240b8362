// The video element: loading, failing, and playing exactly one moment.

import { $ } from "./dom.js";
import { get, url } from "./server.js";
import { stream } from "./stream.js";

export const player = $("player");

const state = { video: null, span: null, looping: false, failed: false, stopStream: () => {} };

export const frameSeconds = () => 1 / (state.video?.fps ?? 25);
export const hasFailed = () => state.failed;

export function note(text, failed = false) {
  state.failed = failed;
  $("screen-note").firstElementChild.textContent = text;
  $("screen-note").hidden = !text;
  $("retry").hidden = !failed;
}

export function unload() {
  state.stopStream();
  Object.assign(state, { video: null, span: null });
  player.removeAttribute("src");
  player.load();
}

export function load(video, startSeconds) {
  unload();
  state.video = video;
  if (video.problem) return note(video.problem, true);
  note("Loading…");
  if (video.piece_seconds) state.stopStream = stream(player, video, startSeconds, (error) => note(error.message, true));
  else player.src = url("/video", { id: video.id });
}

// A little into the frame, since a time exactly on its border may round to the one before.
export function seek(seconds) {
  state.span = null;
  if (state.video) player.currentTime = Math.max(Math.min(seconds + 0.001, state.video.duration - 0.002), 0);
}

export const frameStart = (seconds = player.currentTime) => Math.floor(seconds / frameSeconds() + 1e-3) * frameSeconds();

// The last frame of a moment is the one before its end.
export const lastFrame = ([start, end]) => Math.max(frameStart(end - 0.002), start);

export function step(frames) {
  player.pause();
  seek(frameStart() + frames * frameSeconds());
}

export function playSpan(span) {
  seek(span[0]);
  state.span = span;
  player.play().catch(() => {}); // the screen already says what is wrong
}

export function playOn() {
  state.span = null;
  if (player.paused) player.play().catch(() => {});
  else player.pause();
}

export function keepTo(span) {
  if (state.span) state.span = span;
}

export const loop = (looping) => { state.looping = looping; };

function stopAtTheEnd() {
  const { span } = state;
  // The clock is read once a screen frame, so stop that much before the next event's first frame.
  if (!span || player.seeking || (player.currentTime < span[1] - 0.02 && !player.ended)) return;
  if (state.looping) return playSpan(span);
  player.pause();
  seek(lastFrame(span));
}

function everyFrame() {
  stopAtTheEnd();
  player.dispatchEvent(new Event("tick"));
  if (!player.paused) requestAnimationFrame(everyFrame);
}

player.addEventListener("play", everyFrame);
player.addEventListener("timeupdate", stopAtTheEnd); // a hidden tab gets no frames
player.addEventListener("canplay", () => note(""));
player.addEventListener("error", async () => {
  const { video } = state, reason = player.error?.message;
  if (!video) return;
  const cause = await get("/api/video", { id: video.id }).then((now) => now.problem, (error) => error.message);
  if (state.video !== video) return;
  if (cause || video.piece_seconds) return note(cause ?? `This browser cannot play the video: ${reason}`, true);
  // The server's decoder steps over damage that the browser's does not.
  const { span } = state, seconds = player.currentTime;
  load({ ...video, piece_seconds: video.fallback_piece_seconds }, seconds);
  if (span) playSpan(span);
  else seek(seconds);
});
