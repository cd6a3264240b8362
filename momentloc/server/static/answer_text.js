// What the Find tab says about a search's answer. `leastPercent` is null unless every match was asked for.

import { formatCount, formatSpan } from "./format.js";

const MAX_UNKNOWN_WORDS = 8; // How many words that the model lacks are named.
const MAX_UNREAD_WORDS = 4; // How many words are quoted to show where the model stopped reading.

/** Say how many videos pass the filters, and how many of them are shown. */
export function describeVideoCount({ videos, count }, library) {
  const hasOnlyVideos = Object.keys(library.kinds ?? {}).every((kind) => kind === "video");
  const noun = hasOnlyVideos ? "video" : "file";
  if (count === 0) {
    return `No ${noun} passes the filters.`;
  }
  const all = formatCount(count, noun);
  return videos.length < count ? `Showing ${videos.length.toLocaleString("en")} of ${all}.` : `${all}.`;
}

/** Say where the model stopped reading a sentence that is too long for it. */
export function describeUnread(words) {
  const quoted = words.slice(0, MAX_UNREAD_WORDS).join(" ");
  const ellipsis = words.length > MAX_UNREAD_WORDS ? "…" : "";
  return `The sentence is too long: the model stopped reading before “${quoted}${ellipsis}”.`;
}

/** Say how much a search for every match found. */
export function describeCount(answer, leastPercent) {
  if (leastPercent === null || answer.count === 0) {
    return "";
  }
  const found = `${formatCount(answer.count, "moment")} in ${formatCount(answer.video_count, "video")}`;
  const text = `${found}, with a confidence of ${leastPercent}% or more.`;
  const shownCount = answer.moments.length;
  return shownCount < answer.count ? `${text} Showing the best ${shownCount.toLocaleString("en")}.` : text;
}

/** Say what the hits stand for, and any reason to doubt them. */
export function describeAnswer(answer, query, library, leastPercent) {
  const notes = [];
  if (query.image) {
    notes.push("Moments that look like your picture.");
  }
  if (query.like) {
    const span = [Number(query.like_start), Number(query.like_end)];
    notes.push(`Moments that look like ${query.like}, ${formatSpan(span)}.`);
  }
  if (answer.moments.length === 0) {
    notes.push(describeNoHits(query, leastPercent));
  } else if (answer.match === false) {
    notes.push("No match: nothing is likely. These are the nearest moments.");
  }
  if (answer.unknown.length > 0) {
    const words = answer.unknown.slice(0, MAX_UNKNOWN_WORDS);
    notes.push(`The model does not know: ${words.join(", ")}.`);
  }
  if (answer.unread.length > 0) {
    notes.push(describeUnread(answer.unread));
  }
  if (query.sentence && !query.scope && library.comparable === false) {
    notes.push("This model cannot compare one video with another, so this order is rough.");
  }
  return notes.join(" ");
}

function describeNoHits(query, leastPercent) {
  if (query.said || query.shown || query.without) {
    return "No match: there is no moment in which all the conditions hold.";
  }
  if (leastPercent === null) {
    return "No match: nothing passes the filters, or those words were never said or shown.";
  }
  const advice = "Lower that, check the filters, or show the best matches.";
  return `No match: nothing has a confidence of ${leastPercent}% or more. ${advice}`;
}
