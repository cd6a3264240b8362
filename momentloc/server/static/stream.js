// Plays a video whose file the browser cannot decode, from short pieces that the server converts on demand.

import { lastPieceOf } from "./frames.js";
import { request, url } from "./server.js";

const PIECES_AHEAD = 3; // How many pieces are fetched beyond the one that is playing.
const KEPT_SECONDS = 60; // How much stays in the buffer behind the playhead.
const VIDEO_CODEC = "avc1.42E01F"; // H.264
const AUDIO_CODEC = "mp4a.40.2"; // AAC

/**
 * Feed a video to a player piece by piece.
 * @param {HTMLVideoElement} player
 * @param {object} video What `/api/v1/videos/details` answered.
 * @param {number} startSeconds Where to begin fetching, while the player has no position of its own.
 * @param {(error: Error) => void} onError
 * @returns {() => void} A function that stops the stream.
 */
export function startStream(player, video, startSeconds, onError) {
  const source = new MediaSource();
  const stopper = new AbortController();
  const pieceSeconds = video.piece_seconds;
  const lastPiece = lastPieceOf(video);
  const appended = new Set(); // The numbers of the pieces that the buffer was given.
  let buffer;
  let isFeeding = false;

  // The browser may drop a piece to save memory, and may report a gap of a frame or two as filled.
  function hasPiece(number) {
    const start = number * pieceSeconds;
    const end = Math.min((number + 1) * pieceSeconds, video.duration);
    return appended.has(number) && rangesInclude(buffer.buffered, (start + end) / 2);
  }

  function nextMissingPiece() {
    const hasPosition = player.readyState > HTMLMediaElement.HAVE_NOTHING;
    const seconds = hasPosition ? player.currentTime : startSeconds;
    const first = Math.min(Math.floor(seconds / pieceSeconds), lastPiece);
    const last = Math.min(first + PIECES_AHEAD, lastPiece);
    for (let number = first; number <= last; number += 1) {
      if (!hasPiece(number)) {
        return number;
      }
    }
    return null;
  }

  async function appendPiece(number) {
    const address = url("videos/piece", { video: video.id, number });
    const response = await request(address, { signal: stopper.signal });
    const bytes = await response.arrayBuffer();
    if (player.currentTime > 2 * KEPT_SECONDS) {
      buffer.remove(0, player.currentTime - KEPT_SECONDS);
      await nextEvent(buffer, "updateend");
    }
    buffer.timestampOffset = number * pieceSeconds;
    buffer.appendBuffer(bytes);
    await nextEvent(buffer, "updateend");
    appended.add(number);

    // A seek to just before a buffered piece does not wait for its own piece, but shows the later one's first frame.
    const seconds = player.currentTime;
    if (player.paused && Math.floor(seconds / pieceSeconds) === number && appended.has(number + 1)) {
      player.currentTime = seconds;
    }
  }

  async function feed() {
    if (isFeeding) {
      return;
    }
    isFeeding = true;
    try {
      let previous = null;
      let number = nextMissingPiece();
      // A damaged piece may still be missing once it is appended, so none is fetched twice in a row.
      while (number !== null && number !== previous) {
        await appendPiece(number);
        previous = number;
        number = nextMissingPiece();
      }
      // Until it is told that no more will come, the player waits at the end. Appending opens the stream again.
      if (source.readyState === "open" && hasPiece(lastPiece)) {
        source.endOfStream();
      }
    } catch (error) {
      if (!stopper.signal.aborted) {
        onError(error);
      }
    }
    isFeeding = false;
  }

  function startFeeding() {
    URL.revokeObjectURL(player.src);
    source.duration = video.duration;
    buffer = source.addSourceBuffer(typeOfPieces(video));
    player.addEventListener("seeking", feed, { signal: stopper.signal });
    player.addEventListener("timeupdate", feed, { signal: stopper.signal });
    feed();
  }

  nextEvent(source, "sourceopen").then(startFeeding);
  player.src = URL.createObjectURL(source);
  return () => stopper.abort();
}

function typeOfPieces(video) {
  if (video.kind === "recording") {
    return `audio/mp4; codecs="${AUDIO_CODEC}"`;
  }
  const codecs = video.has_sound ? `${VIDEO_CODEC},${AUDIO_CODEC}` : VIDEO_CODEC;
  return `video/mp4; codecs="${codecs}"`;
}

function nextEvent(target, type) {
  return new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));
}

function rangesInclude(timeRanges, seconds) {
  for (let index = 0; index < timeRanges.length; index += 1) {
    if (timeRanges.start(index) <= seconds && seconds < timeRanges.end(index)) {
      return true;
    }
  }
  return false;
}
