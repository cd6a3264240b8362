// The stage is the panel that holds the player. It shows the moment that the address names, with the controls that
// play and trim it.

import {
  EXAMPLE_KEYS,
  NO_MOMENT,
  cleared,
  currentAddress,
  decodeSpan,
  decodeSpanList,
  encodeSpan,
  navigate,
  onAddressChange,
} from "./address.js";
import { byId } from "./dom.js";
import { formatSpans } from "./format.js";
import * as playback from "./playback.js";
import { download, get } from "./server.js";
import { iou } from "./spans.js";
import * as timeline from "./timeline.js";
import { showError } from "./toast.js";
import { showTranscript } from "./transcript.js";
import * as transport from "./transport.js";
import { explain } from "./why.js";

const state = {
  videoId: undefined,
  video: null, // What `/api/video` answered, once it has.
  videoRequest: null, // The promise of the latest such request.
  spanKey: "", // The span on show, as a string that can be compared.
  sentence: undefined, // What this module last put in the sentence field, which the user may since have edited.
  hits: [],
};

/** Take the search's hits, and mark those of the open video on the timeline. */
export function showHitsOnTimeline(hits) {
  state.hits = hits;
  showOtherSpans(currentAddress());
}

/** Call `action({ video, start, end, sentence })` with the open moment, and show any error that it throws. */
export async function withOpenMoment(action) {
  const address = currentAddress();
  const span = decodeSpan(address);
  try {
    if (!span) {
      throw new Error("Mark a moment first, with In and Out.");
    }
    const [start, end] = span;
    await action({ video: address.video, start, end, sentence: byId("label").value });
  } catch (error) {
    showError(error);
  }
}

// Following the address

async function update(address, { play, stale, retry }) {
  const span = decodeSpan(address);
  const sentence = address.text ?? address.sentence ?? "";
  const hasVideo = Boolean(address.video);
  byId("monitor").hidden = !hasVideo;
  byId("stage-hint").hidden = hasVideo;
  document.body.classList.toggle("watching", hasVideo);
  byId("accept").textContent = address.editing ? "Save" : "Accept";
  if (play || sentence !== state.sentence) {
    state.sentence = sentence;
    byId("label").value = sentence;
  }

  const shouldRetry = (play || retry) && playback.hasFailed();
  if (address.video !== state.videoId || shouldRetry) {
    openVideo(address.video, span);
  }
  explain(address.video, sentence, stale);

  await state.videoRequest;
  const addressHasChanged = JSON.stringify(address) !== JSON.stringify(currentAddress());
  if (!state.video || addressHasChanged) {
    return;
  }
  if (play || String(span) !== state.spanKey) {
    showSpan(span, { play });
  }
  state.spanKey = String(span);
  showOtherSpans(address);
}

// With no id, this only closes the video that was open.
function openVideo(id, span) {
  state.videoId = id;
  state.video = null;
  transport.setVideo(null);
  state.spanKey = "";
  playback.unload();
  timeline.clear();
  showTranscript([]);
  byId("playing").textContent = id ?? "";
  if (!id) {
    return;
  }

  playback.showNote("Loading…");
  const request = get("/api/video", { id }).then(showVideo, showFailure);
  state.videoRequest = request;

  function showVideo(video) {
    if (state.videoRequest !== request || state.videoId !== id) {
      return;
    }
    const startSeconds = span ? span[0] : 0;
    state.video = video;
    transport.setVideo(video);
    playback.load(video, startSeconds);
    showTranscript(video.lines);
  }

  function showFailure(error) {
    if (state.videoRequest === request) {
      playback.showFailure(error.message);
    }
  }
}

function showSpan(span, { play }) {
  if (span && play) {
    playback.playSpan(span);
  } else if (span) {
    const [start] = span;
    playback.player.pause();
    playback.seek(start);
  }
  timeline.show(state.video, span, transport.isZoomed());
}

// A row of the Results tab brings its truth and its prediction. Otherwise the lanes show the search's hits.
function showOtherSpans(address) {
  const truth = decodeSpanList(address.truth);
  const predicted = decodeSpanList(address.guess);
  const hitsInVideo = state.hits.filter((hit) => hit.video === address.video);
  const hitSpans = hitsInVideo.map((hit) => [hit.start, hit.end]);
  timeline.setLanes([
    { className: "truth", spans: truth },
    { className: "", spans: predicted.length > 0 ? predicted : hitSpans },
  ]);
  byId("versus").textContent = compareWithTruth(decodeSpan(address), truth);
}

function compareWithTruth(span, truth) {
  if (!span || truth.length === 0) {
    return "";
  }
  const overlaps = truth.map((trueSpan) => iou(trueSpan, span));
  const bestOverlap = Math.max(...overlaps);
  return `IoU ${bestOverlap.toFixed(2)} with the truth, ${formatSpans(truth)}`;
}

// Controls

// Trimming adds no step to the history. The span is recorded as on show first, so that `update` does not seek to it.
function trim(span) {
  const changes = encodeSpan(span);
  state.spanKey = String(decodeSpan(changes));
  timeline.select(span);
  playback.replacePlayingSpan(span);
  navigate(changes, { replace: true });
}

function downloadClip(moment) {
  return download("/download/clip", moment);
}

function downloadTranscript() {
  download("/download/transcript", { video: state.videoId }).catch(showError);
}

function findSimilar({ video, start, end }) {
  navigate({
    ...cleared([...EXAMPLE_KEYS, "tab", "sentence", "top", "scope", "truth", "guess"]),
    like: video,
    like_start: start,
    like_end: end,
  });
}

onAddressChange(update);
timeline.onTrim(trim);
transport.onTrim(trim);

byId("retry").onclick = () => update(currentAddress(), { play: true });
byId("close").onclick = () => navigate(NO_MOMENT);
byId("download").onclick = () => withOpenMoment(downloadClip);
byId("like").onclick = () => withOpenMoment(findSimilar);
byId("export-transcript").onclick = downloadTranscript;
