// The stage is the panel that holds the player. It shows the moment that the address names, with the controls that
// play and trim it.

import {
  CONDITION_KEYS,
  EXAMPLE_KEYS,
  FILTER_KEYS,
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
import { afterTrims } from "./frames.js";
import { currentMoment, followAddress } from "./open_moment.js";
import * as playback from "./playback.js";
import { download, get } from "./server.js";
import { iou } from "./spans.js";
import * as timeline from "./timeline.js";
import { showError } from "./toast.js";
import { showTranscript } from "./transcript.js";
import * as transport from "./transport.js";
import { recordTrim } from "./trims.js";
import { explain } from "./why.js";

const PHONE_WINDOW = "(max-width: 600px)";

const state = {
  videoId: undefined,
  video: null, // What `/api/v1/videos/details` answered, once it has.
  videoRequest: null, // The promise of the latest such request.
  spanKey: "", // The span on show, as a string that can be compared.
  updateCount: 0,
  shouldPlay: false, // The moment is to play as soon as its video is there.
  opener: null, // The control in the lists that last had the focus.
  hits: [],
};

/** Take the search's hits, and mark those of the open video on the timeline. */
export function showHitsOnTimeline(hits) {
  state.hits = hits;
  showOtherSpans(currentAddress());
}

/** Call `action({ video, start, end, sentence })` with the open moment, and show any error that it throws. */
export async function withOpenMoment(action) {
  const { video, span, sentence } = currentMoment();
  try {
    if (!span) {
      throw new Error("Mark a moment first, with In and Out.");
    }
    const [start, end] = span;
    await action({ video, start, end, sentence });
  } catch (error) {
    showError(error);
  }
}

// Following the address

async function update(address, flags) {
  const { play, opened, stale, retry } = flags;
  followAddress(address, flags);
  const { span, sentence } = currentMoment();
  state.updateCount += 1;
  const updateNumber = state.updateCount;
  if (play || opened || address.video !== state.videoId) {
    state.shouldPlay = Boolean(play);
  }
  showMonitor(Boolean(address.video));
  showSentence(address.text ?? address.sentence ?? "");
  if (play) {
    bringIntoSight();
  }

  const shouldRetry = (play || retry) && playback.hasFailed();
  if (address.video !== state.videoId || shouldRetry) {
    openVideo(address.video, span);
  }
  explain(address.video, sentence, stale, hasPictures);

  await state.videoRequest;
  if (!state.video || updateNumber !== state.updateCount) {
    return;
  }
  if (state.video.kind === "photo") {
    // A photo has only one moment, which is all of it, so there is nothing to mark.
    if (!span) {
      navigate(encodeSpan([0, state.video.duration]), { replace: true });
    }
  } else if (state.shouldPlay || String(span) !== state.spanKey) {
    showSpan(span, { play: state.shouldPlay });
  }
  state.shouldPlay = false;
  state.spanKey = String(span);
  showOtherSpans(address);
}

async function hasPictures() {
  await state.videoRequest;
  return state.video?.kind !== "recording";
}

// The style sheet hides the controls that a kind of file has no use for.
function showKind(kind) {
  byId("monitor").dataset.kind = kind;
  byId("download").textContent = kind === "photo" ? "Download photo" : "Download clip";
  byId("search-here").textContent = `Search in this ${kind}`;
}

// A hidden control cannot keep the focus, so closing the player gives it back to the list.
function showMonitor(isShown) {
  const losesFocus = !isShown && byId("monitor").contains(document.activeElement);
  byId("monitor").hidden = !isShown;
  byId("skip-to-label").hidden = !isShown;
  byId("stage-hint").hidden = isShown;
  document.body.classList.toggle("watching", isShown);
  if (losesFocus) {
    const currentTab = document.querySelector("nav [aria-current=true]");
    const target = state.opener?.offsetParent ? state.opener : currentTab;
    target.focus();
  }
}

function showSentence(text) {
  // Setting the value moves the caret, so it is left alone while the user types.
  if (byId("label").value.trim() !== text.trim()) {
    byId("label").value = text.trim();
  }
}

// In a narrow window the stage scrolls, and it takes room from the list when it opens.
function bringIntoSight() {
  byId("screen").scrollIntoView({ block: "nearest" });
  if (byId("lists").contains(document.activeElement)) {
    document.activeElement.scrollIntoView({ block: "nearest" });
  }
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
  const request = get("videos/details", { video: id }).then(showVideo, showFailure);
  state.videoRequest = request;

  function showVideo(video) {
    if (state.videoRequest !== request || state.videoId !== id) {
      return;
    }
    const startSeconds = span ? span[0] : 0;
    state.video = video;
    showKind(video.kind);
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
  return `${Math.round(100 * bestOverlap)}% overlap with your label, ${formatSpans(truth)}`;
}

// Controls

// Trimming adds no step to the history. The span is recorded as on show first, so that `update` does not seek to it.
function trim(span) {
  const changes = encodeSpan(span);
  recordTrim(span);
  state.spanKey = String(decodeSpan(changes));
  timeline.select(span);
  playback.replacePlayingSpan(span);
  navigate(changes, { replace: true });
}

function downloadClip(moment) {
  return download("clips", moment);
}

function downloadTranscript() {
  download("transcripts/export", { video: state.videoId }).catch(showError);
}

function findSimilar({ video, start, end, sentence }) {
  navigate({
    ...cleared([...EXAMPLE_KEYS, ...CONDITION_KEYS, "tab", "sentence", "top", "scope", "truth", "guess"]),
    text: sentence,
    like: video,
    like_start: start,
    like_end: end,
    ...roomForHits(),
  });
}

// The other filters are dropped, because they might leave this video out.
function searchInOpenVideo() {
  navigate({ ...cleared([...FILTER_KEYS, "tab", "top"]), scope: state.videoId, ...roomForHits() });
  focusField(byId("sentence"));
}

// On a phone the player would hide the new hits, so it is closed. Back opens it again.
function roomForHits() {
  return matchMedia(PHONE_WINDOW).matches ? NO_MOMENT : {};
}

function focusField(field) {
  field.focus();
  field.select();
}

function noteOpener(event) {
  state.opener = event.target;
}

onAddressChange(update);
timeline.onTrim(trim);
transport.onTrim(trim);

byId("retry").onclick = () => update(currentAddress(), { play: true });
byId("close").onclick = () => navigate(NO_MOMENT);
byId("download").onclick = () => afterTrims(() => withOpenMoment(downloadClip));
byId("like").onclick = () => afterTrims(() => withOpenMoment(findSimilar));
byId("search-here").onclick = searchInOpenVideo;
byId("skip-to-label").onclick = () => focusField(byId("label"));
byId("lists").addEventListener("focusin", noteOpener);
byId("export-transcript").onclick = downloadTranscript;
