// Drives the video element: loads a video, seeks to exact frames, plays just one span, and says what went wrong.

import { byId } from "./dom.js";
import { EDGE_SECONDS, frameAt, inTurn, useFramesOf } from "./frames.js";
import { get, url } from "./server.js";
import { startStream } from "./stream.js";

// The time is read only once per screen refresh, so a span stops this early, before any frame after it shows.
const STOP_EARLY_SECONDS = 0.02;

/** The video element. While it plays, it also fires a "tick" event at every screen refresh. */
export const player = byId("player");
const photo = byId("photo");

const state = {
  video: null, // What `/api/v1/videos/details` answered.
  span: null, // The span that is playing or was paused, or null if the player is free to run on.
  isLooping: false,
  hasFailed: false,
  stopStream: () => {},
};

/** Cover the picture with a note, or uncover it if `text` is empty. */
export function showNote(text) {
  setNote(text, { isFailure: false });
}

/** Cover the picture with the reason why it cannot play, and a button to try again. */
export function showFailure(text) {
  setNote(text, { isFailure: true });
}

/** Say whether a failure is on show. */
export function hasFailed() {
  return state.hasFailed;
}

/** Empty the player. */
export function unload() {
  state.stopStream();
  state.video = null;
  useFramesOf(null);
  state.span = null;
  photo.removeAttribute("src");
  player.removeAttribute("src");
  player.load();
}

/** Load a video that `/api/v1/videos/details` described. If it comes in pieces, the first is the one at `startSeconds`. */
export function load(video, startSeconds) {
  unload();
  state.video = video;
  if (video.problem) {
    showFailure(video.problem);
    return;
  }
  showNote("Loading…");
  if (video.kind === "photo") {
    photo.src = url("videos/file", { video: video.id });
    return;
  }
  useFramesOf(video);
  if (video.piece_seconds) {
    state.stopStream = startStream(player, video, startSeconds, (error) => showFailure(error.message));
  } else {
    player.src = url("videos/file", { video: video.id });
  }
}

/** Go to a time, and stop keeping to a span. At a frame's edge, this shows the frame that starts there. */
export function seek(seconds) {
  moveTo(seconds + EDGE_SECONDS);
}

/** Go to the last frame of a span, and stop keeping to it. */
export function seekToLastFrame([start, end]) {
  moveTo(Math.max(end - EDGE_SECONDS, start + EDGE_SECONDS));
}

/** Pause, and go forward a frame if `direction` is 1, or back if it is -1. */
export function stepFrame(direction) {
  player.pause();
  inTurn(async () => {
    const [start, end] = await frameAt(player.currentTime);
    const [nextStart] = await frameAt(direction > 0 ? end + EDGE_SECONDS : start - EDGE_SECONDS);
    seek(nextStart);
  });
}

/** Play a span from its start, then rest on its last frame or loop. */
export function playSpan(span) {
  const [start] = span;
  seek(start);
  state.span = span;
  play();
}

/** Go on with a span from where it was paused. If the playhead has been moved since, play it from its start. */
export function resumeSpan(span) {
  if (state.span) {
    state.span = span;
    play();
  } else {
    playSpan(span);
  }
}

/** Pause, or play on from here without stopping at a span's end. */
export function togglePlaying() {
  if (player.paused) {
    state.span = null;
    play();
  } else {
    player.pause();
  }
}

/** If a span is playing, keep to this one instead, without seeking. */
export function replacePlayingSpan(span) {
  if (state.span) {
    state.span = span;
  }
}

/** Choose whether a span starts again when it ends. */
export function setLooping(isLooping) {
  state.isLooping = isLooping;
}

function setNote(text, { isFailure }) {
  state.hasFailed = isFailure;
  const note = byId("screen-note");
  note.firstElementChild.textContent = text;
  note.hidden = !text;
  byId("retry").hidden = !isFailure;
}

function moveTo(seconds) {
  state.span = null;
  if (state.video) {
    const latest = state.video.duration - EDGE_SECONDS;
    player.currentTime = Math.max(Math.min(seconds, latest), 0);
  }
}

function play() {
  // If the video cannot play, the note on the screen already says why.
  player.play().catch(() => {});
}

function stopOrLoopAtSpanEnd() {
  const { span } = state;
  const isPausedByUser = player.paused && !player.ended;
  if (!span || player.seeking || isPausedByUser) {
    return;
  }
  const [, end] = span;
  if (player.currentTime < end - STOP_EARLY_SECONDS && !player.ended) {
    return;
  }
  if (state.isLooping) {
    playSpan(span);
  } else {
    player.pause();
    seekToLastFrame(span);
  }
}

function tickWhilePlaying() {
  stopOrLoopAtSpanEnd();
  player.dispatchEvent(new Event("tick"));
  if (!player.paused) {
    requestAnimationFrame(tickWhilePlaying);
  }
}

// Returns the server's reason why a video cannot be played, or undefined if it knows of none.
async function fetchProblem(video) {
  try {
    const description = await get("videos/details", { video: video.id });
    return description.problem;
  } catch (error) {
    return error.message;
  }
}

async function recoverFromError() {
  const { video } = state;
  if (!video) {
    return;
  }
  const browserMessage = player.error?.message;
  const problem = await fetchProblem(video);
  if (state.video !== video) {
    return;
  }
  if (problem || video.piece_seconds) {
    showFailure(problem ?? `This browser cannot play the video: ${browserMessage}`);
    return;
  }

  // The server's decoder skips damage that stops the browser's, so carry on with converted pieces.
  const { span } = state;
  const seconds = player.currentTime;
  load({ ...video, piece_seconds: video.fallback_piece_seconds }, seconds);
  if (span) {
    playSpan(span);
  } else {
    seek(seconds);
  }
}

player.addEventListener("play", tickWhilePlaying);
// A hidden tab gets no screen refreshes, but it still gets this event.
player.addEventListener("timeupdate", stopOrLoopAtSpanEnd);
player.addEventListener("ended", stopOrLoopAtSpanEnd);
player.addEventListener("canplay", () => showNote(""));
player.addEventListener("error", recoverFromError);
photo.addEventListener("load", () => showNote(""));
photo.addEventListener("error", () => showFailure("The photo cannot be read. Run `index` again."));
