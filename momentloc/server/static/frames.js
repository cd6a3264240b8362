// When the open video's frames start and end. The server lists them a few seconds at a time, as they are needed, so a
// long video opens as quickly as a short one. A frame is a span, `[start, end]`.

import { openingKey } from "./address.js";
import { get } from "./server.js";
import { showError } from "./toast.js";

/** A time this near to a frame's edge counts as that edge. media/frame_times.py cuts clips by the same number. */
export const EDGE_SECONDS = 0.00105;

class VideoClosed extends Error {}

const state = {
  video: null, // What `/api/v1/videos/details` answered.
  edgesByPiece: new Map(), // Promises of what `/api/v1/videos/frames` answers.
  lastTurn: Promise.resolve(),
  waitingTurns: 0,
  isPrefetching: false,
};

/** Take the open video, or null while there is none. */
export function useFramesOf(video) {
  state.video = video;
  state.edgesByPiece = new Map();
  state.lastTurn = Promise.resolve();
}

/** Return the number of a video's last piece. */
export function lastPieceOf(video) {
  return Math.max(Math.ceil((video.duration - EDGE_SECONDS) / video.fallback_piece_seconds) - 1, 0);
}

/**
 * Run an action that may wait for frames, once those before it are done, so that quick keys keep their order.
 * It is dropped if the video is closed first.
 */
export function inTurn(action) {
  const { video } = state;
  state.waitingTurns += 1;
  state.lastTurn = state.lastTurn.then(async () => {
    try {
      if (video && video === state.video) {
        await action();
      }
    } catch (error) {
      if (!(error instanceof VideoClosed)) {
        showError(error);
      }
    }
    state.waitingTurns -= 1;
  });
}

/**
 * Run an action on the open moment as the keys before it have left it. That is at once, unless a trim is still waiting
 * for its frames. If another moment is opened meanwhile, the trim is lost, and so the action is refused.
 */
export function afterTrims(action) {
  if (state.waitingTurns === 0) {
    action();
    return;
  }
  const opening = openingKey();
  state.lastTurn = state.lastTurn.then(() => {
    if (opening === openingKey()) {
      action();
    } else {
      showError(new Error("Nothing was done, because you left the moment before it had been trimmed."));
    }
  });
}

/** Return the frame that is on show at a time. Outside the video, that is its first or its last. */
export async function frameAt(seconds) {
  const { video } = state;
  const piece = Math.floor(seconds / video.fallback_piece_seconds);
  const edges = await edgesOf(Math.max(Math.min(piece, lastPieceOf(video)), 0));
  if (video !== state.video) {
    throw new VideoClosed();
  }
  const starts = edges.slice(0, -1);
  const found = starts.findLastIndex((start) => start <= seconds);
  const index = Math.max(found, 0);
  return [edges[index], edges[index + 1]];
}

/** Return the edge of a frame that is nearest to a time. */
export async function nearestEdge(seconds) {
  const [start, end] = await frameAt(seconds);
  return seconds - start < end - seconds ? start : end;
}

/** Return the span from the start of a span's first frame to the end of its last, which is what its clip holds. */
export async function wholeFrames([start, end]) {
  const [firstStart, firstEnd] = await frameAt(start + EDGE_SECONDS);
  const [, lastEnd] = await frameAt(end - EDGE_SECONDS);
  return [firstStart, Math.max(lastEnd, firstEnd)];
}

/** Fetch the frames around some times before they are needed, unless that is already being done for others. */
export async function prefetchFrames(...times) {
  if (!state.video || state.isPrefetching) {
    return;
  }
  state.isPrefetching = true;
  // A failure is shown when the frames are really needed.
  await Promise.allSettled(times.map(frameAt));
  state.isPrefetching = false;
}

function edgesOf(number) {
  const { video, edgesByPiece } = state;
  if (!edgesByPiece.has(number)) {
    const edges = get("videos/frames", { video: video.id, number }).then((answer) => answer.edges);
    edges.catch(() => edgesByPiece.delete(number));
    edgesByPiece.set(number, edges);
  }
  return edgesByPiece.get(number);
}
