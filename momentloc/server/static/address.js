// The page keeps its state in its address, so that a link, a reload and the Back button all restore the view.
// A control calls `navigate`, and each part of the page redraws itself in a listener given to `onAddressChange`.

/** The keys that narrow a search. Each is also the name of a field in the search form. */
export const FILTER_KEYS = [
  "scope",
  "folder",
  "kind",
  "since",
  "until",
  "min_seconds",
  "max_seconds",
  "per_video",
  "track",
];

/** The keys that say which hits are wanted, and how long. They too are fields of the search form. */
export const OPTION_KEYS = ["all", "min_percent", "seconds"];

/** The keys of what must be said, be on screen and not be seen, along with the sentence. They are fields too. */
export const CONDITION_KEYS = ["said", "shown", "without"];

/** The keys of a search by example, which is an uploaded picture or a moment of a video. */
export const EXAMPLE_KEYS = ["image", "like", "like_start", "like_end"];

/** The keys that hold what a search said about the open hit. A collected moment keeps them. */
export const HIT_KEYS = ["hit_track", "hit_line", "hit_score", "hit_confidence"];

/** The changes that close the open moment. */
export const NO_MOMENT = cleared([
  "video",
  "start",
  "end",
  "text", // The moment's own sentence, which takes the place of the search's.
  "truth", // The labelled spans of a row of the Results tab.
  "guess", // The predicted span of that row.
  "editing", // The stored labels that the moment is a version of, as "id:kind" or two of those. See open_moment.js.
  "hit_span", // Where the moment was when it was opened.
  ...HIT_KEYS,
]);

const TIME_DECIMALS = 6; // Milliseconds are too coarse to say on which side of a frame's edge a time lies.

const listeners = [];

/** Return the address's query string as an object of strings. */
export function currentAddress() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/** Return the part of the address that has these keys. */
export function addressPart(keys) {
  const entries = Object.entries(currentAddress());
  return Object.fromEntries(entries.filter(([key]) => keys.includes(key)));
}

/** Return the changes that remove these keys from the address. */
export function cleared(keys) {
  return Object.fromEntries(keys.map((key) => [key, ""]));
}

/** Write a time as the address holds it: to the microsecond, with no trailing zeros. */
export function encodeSeconds(seconds) {
  return String(Number(seconds.toFixed(TIME_DECIMALS)));
}

/** Return the changes that put a span in the address. */
export function encodeSpan([start, end]) {
  return { start: encodeSeconds(start), end: encodeSeconds(end) };
}

/** Return the span of an address as `[start, end]`, or null if it has no valid one. */
export function decodeSpan(address) {
  const start = Number(address.start);
  const end = Number(address.end);
  return start >= 0 && end > start ? [start, end] : null;
}

/** Write several spans as one value, "start,end;start,end". */
export function encodeSpanList(spans) {
  const pairs = spans.map((span) => span.map(encodeSeconds).join(","));
  return pairs.join(";");
}

/** Read what `encodeSpanList` wrote, leaving out any span that is not valid. */
export function decodeSpanList(text = "") {
  const spans = [];
  for (const pair of text.split(";")) {
    const [start, end] = pair.split(",");
    const span = decodeSpan({ start, end });
    if (span) {
      spans.push(span);
    }
  }
  return spans;
}

/**
 * Merge `changes` into the address, where an empty string removes a key, and tell the listeners.
 * `replace` adds no step to the history. `play` plays the moment; it is not kept in the address, so that going back
 * or reloading does not start the video. `opening` is the key of the opening that the new address belongs to.
 */
export function navigate(changes, { replace = false, play = false, opening } = {}) {
  const queryString = queryStringWith(changes);
  const isUnchanged = queryString === (location.search || "?");
  const changesVideo = "video" in changes && changes.video !== currentAddress().video;
  const entry = { opening: opening ?? (changesVideo ? newOpeningKey() : openingKey()) };
  const opened = entry.opening !== openingKey();
  if (replace || isUnchanged) {
    history.replaceState(entry, "", queryString);
  } else {
    history.pushState(entry, "", queryString);
  }
  notifyListeners({ play, opened });
}

/** Merge into the address what the page already shows, such as typed text. No listener is told. */
export function remember(changes) {
  history.replaceState(history.state, "", queryStringWith(changes));
}

/** Return a key that stays the same from the opening of one moment to that of the next, and returns with Back. */
export function openingKey() {
  return history.state?.opening ?? 0;
}

function newOpeningKey() {
  return Math.random();
}

function queryStringWith(changes) {
  const merged = { ...currentAddress(), ...changes };
  const kept = Object.entries(merged).filter(([, value]) => (value ?? "") !== "");
  return `?${new URLSearchParams(kept)}`;
}

/** Open a moment of any video in place of the open one, and play it. */
export function openMoment(video, span, otherChanges = {}) {
  navigate({ ...NO_MOMENT, video, ...spanChanges(span, otherChanges) }, { play: true, opening: newOpeningKey() });
}

/** Move the open moment to another span of the same video, and play it. It keeps its sentence. */
export function openSpan(span, otherChanges = {}) {
  navigate({ ...cleared(HIT_KEYS), ...spanChanges(span, otherChanges) }, { play: true });
}

/** Open a line of the open video's transcript, and play it. It keeps the sentence, but corrects no saved moment. */
export function openLine(line) {
  const { video, text } = currentAddress();
  openMoment(video, [line.start, line.end], { text, hit_track: "speech", hit_line: line.text });
}

function spanChanges(span, otherChanges) {
  const isHit = HIT_KEYS.some((key) => otherChanges[key]);
  return { ...encodeSpan(span), hit_span: isHit ? encodeSpanList([span]) : "", ...otherChanges };
}

/** Have `listener(address, flags)` called at every `notifyListeners`. */
export function onAddressChange(listener) {
  listeners.push(listener);
}

/**
 * Call the listeners, in the order in which they were added.
 * @param {object} [flags]
 * @param {boolean} [flags.play] The open moment should play.
 * @param {boolean} [flags.opened] The moment is not the one that was open, even if its video is.
 * @param {boolean} [flags.stale] The store has changed, so what was fetched must be fetched again.
 * @param {boolean} [flags.retry] The server is back, so a video that failed should be tried again.
 */
export function notifyListeners(flags = {}) {
  for (const listener of listeners) {
    listener(currentAddress(), flags);
  }
}

addEventListener("popstate", () => notifyListeners({ opened: true }));
