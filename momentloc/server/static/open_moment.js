// The state of the open moment: what is on show, which stored labels it is a version of, and whether it is saved.
//
// A moment has two slots, because it can be both labelled and collected. Each slot may be linked to a stored label.
// The links belong to an *opening*, which lasts from a click on a hit until the next, so that a slow reply can never
// link the wrong moment. `standingOf` is the one rule from which both the buttons' words and their actions follow.

import { HIT_KEYS, addressPart, currentAddress, decodeSpan, decodeSpanList, openingKey, remember } from "./address.js";
import { get } from "./server.js";
import { iou } from "./spans.js";
import { enqueue } from "./undo.js";

/** A slot holds an accepted or rejected "label", or a "collected" moment. */
export const SLOTS = ["label", "collected"];

const SAME_MOMENT_IOU = 0.5; // A label of the same sentence that overlaps by more than this is of the same moment.
const SAME_TIME_SECONDS = 1e-5; // The address rounds times, and a file of labels may not.
const MAX_LABELS = 100_000; // How many of one video's labels are fetched.

// For each label that this page has corrected, the id of its correction. For each that it has deleted, null.
const successors = new Map();

const openingsByKey = new Map();
const kindsById = new Map(); // The kind of each label that this page has met.

let opening = { key: null, links: {} };
let known = null; // `{ opening, labels }`: the labels of the open video, or null while they are out of date.

/** Return the moment that is on show. It is a copy, so a job that runs later saves what the user saw. */
export function currentMoment() {
  const address = currentAddress();
  const span = decodeSpan(address);
  const words = (address.text ?? address.sentence ?? "").split(/\s+/);

  // A hit's facts do not hold for another part of its video.
  const [hitSpan] = decodeSpanList(address.hit_span);
  const isHit = span && (!hitSpan || iou(span, hitSpan) > 0);
  return {
    opening,
    video: address.video,
    span,
    sentence: words.filter(Boolean).join(" "),
    hit: isHit ? addressPart(HIT_KEYS) : {},
  };
}

/** Return the slot that holds labels of a kind. */
export function slotOf(kind) {
  return kind === "collected" ? "collected" : "label";
}

/**
 * Say how a moment stands in one slot, given its video's labels. The answer is `{ status, label }`:
 * - "new": saving adds a label.
 * - "saved": `label` says just what the moment does.
 * - "changed": the moment is a correction of `label`, and saving replaces that.
 * - "gone": the label that was opened has been changed or deleted elsewhere, so saving is refused.
 */
export function standingOf(moment, slot, videoLabels) {
  if (!moment.span) {
    return { status: "new" };
  }
  const linkedId = followSuccessors(moment.opening.links[slot]);
  const isGone = linkedId && !videoLabels.some((label) => label.id === linkedId);

  // A label of several moments is never corrected, because saving one of them would lose the others.
  const labels = videoLabels.filter((label) => slotOf(label.kind) === slot && label.moments.length === 1);
  const overlapOf = (label) => iou(label.moments[0], moment.span);
  const linked = labels.find((label) => label.id === linkedId && overlapOf(label) > 0);
  const alike = labels.filter((label) => label.sentence === moment.sentence && overlapOf(label) > SAME_MOMENT_IOU);
  const [closest] = alike.sort((first, second) => overlapOf(second) - overlapOf(first));

  const label = linked ?? closest;
  if (label && saysTheSame(label, moment)) {
    return { status: "saved", label };
  }
  if (isGone) {
    return { status: "gone" };
  }
  return label ? { status: "changed", label } : { status: "new" };
}

/** Return how the open moment stands in a slot, or null while that is being looked up. */
export function currentStanding(slot) {
  return known?.opening === opening ? standingOf(currentMoment(), slot, known.labels) : null;
}

/** Fetch the labels of a moment's video. Call it from a job, so that it sees every earlier change. */
export async function fetchLabels(moment) {
  const kinds = ["accepted", "rejected", "collected"].map((kind) => ["kind", kind]);
  const query = [["video", moment.video], ["top", MAX_LABELS], ["order", "place"], ...kinds];
  const { labels } = await get("labels", query);
  known = { opening: moment.opening, labels };
  for (const label of labels) {
    kindsById.set(label.id, label.kind);
  }
  writeLinks();
  return labels;
}

/** Make a moment a version of a stored label. */
export function link(moment, slot, labelId) {
  moment.opening.links[slot] = labelId;
  writeLinks();
}

/** Take a change that this page has made, `{ added, deleted }`, so that links follow it. */
export function followChange({ added, deleted }) {
  for (const id of deleted) {
    successors.set(id, added[0] ?? null);
  }
  for (const id of added) {
    successors.delete(id);
  }
  known = null;
  writeLinks();
}

/** Keep up with the address. The stage calls this before it draws anything. */
export function followAddress(address, { opened, stale }) {
  const key = openingKey();
  const isNewOpening = opened || key !== opening.key;
  if (!openingsByKey.has(key)) {
    openingsByKey.set(key, { key, links: decodeLinks(address.editing ?? "") });
  }
  opening = openingsByKey.get(key);
  writeLinks();
  if (address.video && (isNewOpening || stale)) {
    const moment = currentMoment();
    enqueue(() => lookUp(moment, isNewOpening), { isChange: false });
  }
}

// A hit that was saved earlier is linked as it opens, so that trimming or rewording it corrects that label.
async function lookUp(moment, isNewOpening) {
  // If the server is down, the header already says so.
  const labels = await fetchLabels(moment).catch(() => null);
  if (!labels || !isNewOpening) {
    return;
  }
  for (const slot of SLOTS) {
    const { label } = standingOf(moment, slot, labels);
    if (label) {
      link(moment, slot, label.id);
    }
  }
}

function saysTheSame(label, moment) {
  const isSameTime = (seconds, index) => Math.abs(seconds - moment.span[index]) < SAME_TIME_SECONDS;
  return label.sentence === moment.sentence && label.moments[0].every(isSameTime);
}

function followSuccessors(labelId) {
  let id = labelId;
  while (successors.has(id)) {
    id = successors.get(id);
  }
  return id;
}

function decodeLinks(text) {
  const links = {};
  for (const pair of text.split(",").filter(Boolean)) {
    const [id, kind] = pair.split(":");
    links[slotOf(kind)] = Number(id);
    kindsById.set(Number(id), kind);
  }
  return links;
}

// The address keeps the links for a reload, as "id:kind,id:kind".
function writeLinks() {
  const pairs = [];
  for (const slot of SLOTS) {
    const id = followSuccessors(opening.links[slot]);
    if (id) {
      pairs.push(`${id}:${kindsById.get(id) ?? slot}`);
    }
  }
  const editing = pairs.join(",");
  if (editing !== (currentAddress().editing ?? "")) {
    remember({ editing });
  }
}
