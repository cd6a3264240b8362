// The buttons under the timeline, which play the open moment and mark its ends.

import { currentAddress, decodeSpan } from "./address.js";
import { byId } from "./dom.js";
import { EDGE_SECONDS, frameAt, inTurn, prefetchFrames, wholeFrames } from "./frames.js";
import * as playback from "./playback.js";
import * as timeline from "./timeline.js";

const NEW_SPAN_SECONDS = 5; // How long a moment is when only one of its ends has been marked.
const LONG_VIDEO_SECONDS = 600; // A longer video opens with its timeline zoomed.

const { player } = playback;

const state = {
  video: null, // What `/api/v1/videos/details` answered for the open video.
};
let trim = () => {};

/** Take the open video, or null while there is none. */
export function setVideo(video) {
  state.video = video;
  if (video) {
    byId("zoom").ariaPressed = String(video.duration > LONG_VIDEO_SECONDS);
  }
}

/** Have `listener([start, end])` called when In or Out changes the moment. */
export function onTrim(listener) {
  trim = listener;
}

export function isZoomed() {
  return isPressed(byId("zoom"));
}

// The frame on show becomes the moment's first. The old end is kept if it comes later.
function startingAt([start], oldSpan) {
  const keepsEnd = oldSpan && oldSpan[1] > start + EDGE_SECONDS;
  return [start, keepsEnd ? oldSpan[1] : start + NEW_SPAN_SECONDS];
}

// The frame on show becomes the moment's last. The old start is kept if it comes earlier.
function endingAt([, end], oldSpan) {
  const keepsStart = oldSpan && oldSpan[0] < end - EDGE_SECONDS;
  return [keepsStart ? oldSpan[0] : end - NEW_SPAN_SECONDS, end];
}

// `spanFrom(frame, oldSpan)` gives the new moment.
function mark(spanFrom) {
  inTurn(async () => {
    const oldSpan = decodeSpan(currentAddress());
    const seconds = player.currentTime;
    const frame = await frameAt(seconds);
    const span = await wholeFrames(spanFrom(frame, oldSpan));
    const isSameMoment = String(oldSpan) === String(decodeSpan(currentAddress()));
    if (!isSameMoment) {
      return;
    }
    if (player.paused && player.currentTime === seconds) {
      // A pause can leave the picture a frame from the clock. This shows the frame that was marked.
      playback.seek(frame[0]);
    }
    trim(span);
  });
}

function playMomentOrPause() {
  const span = decodeSpan(currentAddress());
  if (player.paused && span) {
    playback.resumeSpan(span);
  } else {
    playback.togglePlaying();
  }
}

// Wherever the player comes to rest, a step or a mark is likely to follow.
function prepareToTrim() {
  if (player.paused) {
    const [start, end] = decodeSpan(currentAddress()) ?? [player.currentTime, player.currentTime];
    prefetchFrames(player.currentTime, start + EDGE_SECONDS, end - EDGE_SECONDS);
  }
}

function labelPlayButton() {
  byId("play").textContent = player.paused ? "Play" : "Pause";
}

function setMuted(isMuted) {
  player.muted = isMuted;
}

function setZoomed(isZoomed) {
  if (state.video) {
    timeline.show(state.video, decodeSpan(currentAddress()), isZoomed);
  }
}

function isPressed(toggle) {
  return toggle.ariaPressed === "true";
}

function onToggle(toggle, listener) {
  toggle.onclick = () => {
    toggle.ariaPressed = String(!isPressed(toggle));
    listener(isPressed(toggle));
  };
}

player.onplay = labelPlayButton;
player.onpause = labelPlayButton;
player.onemptied = labelPlayButton;
player.onclick = playback.togglePlaying;
player.addEventListener("pause", prepareToTrim);
player.addEventListener("seeked", prepareToTrim);

byId("play").onclick = playMomentOrPause;
byId("back").onclick = () => playback.stepFrame(-1);
byId("forward").onclick = () => playback.stepFrame(1);
byId("mark-in").onclick = () => mark(startingAt);
byId("mark-out").onclick = () => mark(endingAt);
onToggle(byId("loop"), playback.setLooping);
onToggle(byId("mute"), setMuted);
onToggle(byId("zoom"), setZoomed);
