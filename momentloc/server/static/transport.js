// The buttons under the timeline, which play the open moment and mark its ends.

import { currentAddress, decodeSpan } from "./address.js";
import { byId } from "./dom.js";
import * as playback from "./playback.js";
import * as timeline from "./timeline.js";

const NEW_SPAN_SECONDS = 5; // How long a moment is when only one of its ends has been marked.
const LONG_VIDEO_SECONDS = 600; // A longer video opens with its timeline zoomed.

const { player } = playback;

const state = {
  video: null, // What `/api/video` answered for the open video.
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

// Makes the frame on show the moment's first. The old end is kept if it comes later.
function markStart() {
  if (!state.video) {
    return;
  }
  const start = playback.frameStart();
  const oldEnd = decodeSpan(currentAddress())?.[1];
  if (oldEnd !== undefined && oldEnd > start) {
    trim([start, oldEnd]);
  } else {
    const end = Math.min(start + NEW_SPAN_SECONDS, state.video.duration);
    trim([start, end]);
  }
}

// Makes the frame on show the moment's last. The old start is kept if it comes earlier.
function markEnd() {
  if (!state.video) {
    return;
  }
  const end = Math.min(playback.frameStart() + playback.frameSeconds(), state.video.duration);
  const oldStart = decodeSpan(currentAddress())?.[0];
  if (oldStart !== undefined && oldStart < end) {
    trim([oldStart, end]);
  } else {
    const start = Math.max(end - NEW_SPAN_SECONDS, 0);
    trim([start, end]);
  }
}

function playMomentOrPause() {
  const span = decodeSpan(currentAddress());
  if (player.paused && span) {
    playback.playSpan(span);
  } else {
    playback.togglePlaying();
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

byId("play").onclick = playMomentOrPause;
byId("back").onclick = () => playback.stepFrames(-1);
byId("forward").onclick = () => playback.stepFrames(1);
byId("mark-in").onclick = markStart;
byId("mark-out").onclick = markEnd;
onToggle(byId("loop"), playback.setLooping);
onToggle(byId("mute"), setMuted);
onToggle(byId("zoom"), setZoomed);
