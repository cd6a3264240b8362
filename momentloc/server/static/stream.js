// Plays a video that browsers cannot, from pieces that the server converts as they are wanted.

import { request, url } from "./server.js";

const PIECES_AHEAD = 3, KEPT_SECONDS = 60;

const once = (target, event) => new Promise((resolve) => target.addEventListener(event, resolve, { once: true }));

export function stream(player, video, startSeconds, onError) {
  const source = new MediaSource(), stopped = new AbortController(), size = video.piece_seconds;
  const lastPiece = Math.ceil(video.duration / size - 0.01) - 1;
  let buffer, busy = false;

  const holds = (seconds) => [...Array(buffer.buffered.length).keys()]
    .some((n) => buffer.buffered.start(n) <= seconds && seconds < buffer.buffered.end(n));

  function wanted() {
    const first = Math.min(Math.floor((player.readyState ? player.currentTime : startSeconds) / size), lastPiece);
    for (let number = first; number <= Math.min(first + PIECES_AHEAD, lastPiece); number++) {
      if (!holds((number * size + Math.min((number + 1) * size, video.duration)) / 2)) return number;
    }
  }

  async function append(number) {
    const response = await request(url("/piece", { id: video.id, number }), { signal: stopped.signal });
    const bytes = await response.arrayBuffer();
    if (player.currentTime > 2 * KEPT_SECONDS) {
      buffer.remove(0, player.currentTime - KEPT_SECONDS);
      await once(buffer, "updateend");
    }
    buffer.timestampOffset = number * size;
    buffer.appendBuffer(bytes);
    await once(buffer, "updateend");
  }

  async function feed() {
    if (busy) return;
    busy = true;
    try {
      // A piece that leaves a hole, as at a damaged end, is not asked for twice in a row.
      for (let number, before; (number = wanted()) !== undefined && number !== before; before = number) await append(number);
    } catch (error) {
      if (!stopped.signal.aborted) onError(error);
    }
    busy = false;
  }

  once(source, "sourceopen").then(() => {
    URL.revokeObjectURL(player.src);
    source.duration = video.duration;
    buffer = source.addSourceBuffer(`video/mp4; codecs="avc1.42E01F${video.has_sound ? ",mp4a.40.2" : ""}"`);
    for (const event of ["seeking", "timeupdate"]) player.addEventListener(event, feed, { signal: stopped.signal });
    feed();
  });
  player.src = URL.createObjectURL(source);
  return () => stopped.abort();
}
