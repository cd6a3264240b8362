// The Find tab: it runs the search that the address holds, and shows the hits. search_form.js starts the searches.

import {
  CONDITION_KEYS,
  EXAMPLE_KEYS,
  FILTER_KEYS,
  OPTION_KEYS,
  addressPart,
  currentAddress,
  encodeSpan,
  encodeSpanList,
  navigate,
  onAddressChange,
} from "./address.js";
import { describeAnswer, describeCount, describeVideoCount } from "./answer_text.js";
import { hitCard, hitFacts, videoCard } from "./cards.js";
import { byId, fillList } from "./dom.js";
import { makeOneTabStop } from "./list_keys.js";
import { showExample, showScope } from "./query_chips.js";
import { leastPercent, optionParameters, showChoices, showOptions } from "./search_options.js";
import { get } from "./server.js";
import { iou } from "./spans.js";
import { showHitsOnTimeline } from "./stage.js";

const PAGE_SIZE = 12; // How many hits or videos are shown at first, and how many "Show more" adds.
const MAX_HITS = 1000;
const MAX_LABELS = 1000; // How many of a sentence's labels are fetched to make the badges.
const BADGE_IOU = 0.1; // A hit gets a label's badge if it overlaps the label by more than this.
const WIDE_WINDOW = "(min-width: 901px)"; // In a narrower window, the style sheet puts the player above the hits.
const QUERY_KEYS = ["sentence", ...CONDITION_KEYS, ...EXAMPLE_KEYS, ...FILTER_KEYS];

const form = byId("ask");
const grid = byId("hits");

// Each key is a string that is compared with the next, to see whether anything has changed.
const state = {
  queryKey: null, // The query that the form shows.
  fields: {}, // The address's value for each field of the form, when that query was shown.
  requestKey: "", // The parameters last requested. A slow answer to any other request is dropped.
  gridKey: "", // The hits or videos that the grid shows.
  hits: [],
  library: {}, // What `/api/v1/state` answered.
  shouldOpenBestHit: false,
};

/** Take what `/api/v1/state` answered. */
export function setLibrary(library) {
  state.library = library;
  showChoices(library);
}

/** Change the address and search, even if the query is the same as before. Then open the best hit. */
export function startSearch(addressChanges) {
  state.shouldOpenBestHit = true;
  state.requestKey = "";
  navigate(addressChanges);
}

async function update(address, { stale }) {
  const query = addressPart(QUERY_KEYS);
  const queryKey = JSON.stringify([query, addressPart(OPTION_KEYS)]);
  if (queryKey !== state.queryKey) {
    state.queryKey = queryKey;
    showNewQuery(address);
  }
  showOptions(address, state.library);
  markOpenHit();

  const top = hitCountOf(address);
  const parameters = { ...query, ...optionParameters(address, state.library), top };
  const requestKey = JSON.stringify(parameters);
  if (requestKey === state.requestKey && !stale) {
    return;
  }
  state.requestKey = requestKey;

  form.ariaBusy = String(isSearch(address) && !stale);
  try {
    if (isSearch(address)) {
      await search(parameters, leastPercent(address, state.library), requestKey);
    } else {
      await listVideos({ ...addressPart(FILTER_KEYS), top }, requestKey);
    }
  } catch (error) {
    if (requestKey !== state.requestKey) {
      return;
    }
    // Forgetting the request lets the next update try it again.
    state.requestKey = "";
    showHits([]);
    byId("hit-count").textContent = "";
    byId("message").textContent = error.message;
  }
  if (requestKey === state.requestKey || !state.requestKey) {
    form.ariaBusy = "false";
  }
}

function isSearch(address) {
  return ["sentence", "image", "like", ...CONDITION_KEYS].some((key) => address[key]);
}

// Every match comes at once, since the server has to find them all to count them. Their stills load only when seen.
function hitCountOf(address) {
  if (isSearch(address) && leastPercent(address, state.library) !== null) {
    return MAX_HITS;
  }
  return Number(address.top) || PAGE_SIZE;
}

// Fills the form from the address, and clears what the previous query found.
function showNewQuery(address) {
  fillForm(address);
  showScope(address.scope);
  showExample(address);
  const filterCount = Object.keys(addressPart(FILTER_KEYS)).length;
  byId("filter-count").textContent = filterCount || "";
  const conditionCount = Object.keys(addressPart(CONDITION_KEYS)).length;
  byId("condition-count").textContent = conditionCount || "";
  // The tabs share one scrolling box, and another tab's list must stay where it is.
  if (!byId("find").hidden) {
    byId("lists").scrollTop = 0;
  }
  byId("hit-count").textContent = "";
  byId("message").textContent = "";
  byId("more-hits").hidden = true;
  showHits([]);
}

// A field is written only if the address has a new value for it, since writing wipes what is being typed there.
function fillForm(address) {
  for (const name of ["sentence", ...CONDITION_KEYS, ...FILTER_KEYS, ...OPTION_KEYS]) {
    const field = form.elements[name];
    const value = address[name] ?? "";
    if (value !== (state.fields[name] ?? "") && value !== field.value) {
      field.value = value;
    }
    state.fields[name] = value;
  }
}

// The page's address has its own names for two of the routes' parameters.
function asQuery({ sentence = "", scope = "", ...others }) {
  return { q: sentence, video: scope, ...others };
}

async function search(parameters, percent, requestKey) {
  const { sentence, top } = parameters;
  const answer = await get("search", asQuery(parameters));
  if (requestKey !== state.requestKey) {
    return;
  }
  const hits = answer.moments;
  showHits(hits);
  showScope(answer.scope);
  byId("hit-count").textContent = describeCount(answer, percent);
  byId("message").textContent = describeAnswer(answer, parameters, state.library, percent);
  byId("more-hits").hidden = hits.length < top || top >= MAX_HITS;

  if (state.shouldOpenBestHit && hits.length > 0) {
    openIfPlayerIsFree(hits[0]);
  }
  state.shouldOpenBestHit = false;
  markOpenHit();
  if (sentence) {
    await showLabelBadges(sentence, requestKey);
  }
}

// With nothing to search for, the grid offers the videos, in which to mark moments by hand.
async function listVideos(parameters, requestKey) {
  const answer = await get("videos", asQuery(parameters));
  if (requestKey !== state.requestKey) {
    return;
  }
  const { videos, count } = answer;
  showScope(answer.scope);
  byId("hit-count").textContent = describeVideoCount(answer, state.library);
  byId("message").textContent = "";
  byId("more-hits").hidden = videos.length === count;

  const gridKey = JSON.stringify({ videos });
  if (gridKey !== state.gridKey) {
    const cards = videos.map((video) => videoCard(video.id, video.duration, video.kind));
    fillList(grid, cards);
    state.gridKey = gridKey;
  }
}

function showHits(hits) {
  state.hits = hits;
  const gridKey = JSON.stringify(hits);
  if (gridKey !== state.gridKey) {
    const cards = hits.map((hit) => hitCard(hit));
    fillList(grid, cards);
    state.gridKey = gridKey;
  }
  showHitsOnTimeline(hits);
}

// Nothing is opened if a video is open already, if the user has left this tab, or if the player would hide the hits.
function openIfPlayerIsFree(hit) {
  const address = currentAddress();
  if (address.video || address.tab || !matchMedia(WIDE_WINDOW).matches) {
    return;
  }
  const span = [hit.start, hit.end];
  const facts = { ...hitFacts(hit), hit_span: encodeSpanList([span]) };
  navigate({ video: hit.video, ...encodeSpan(span), ...facts }, { replace: true });
}

function cardAt(index) {
  return grid.children[index].firstChild;
}

// Highlights the hit that overlaps the open moment most. They need not be equal, because the moment can be trimmed.
function markOpenHit() {
  const address = currentAddress();
  const openSpan = [Number(address.start), Number(address.end)];
  let bestIndex = -1;
  let bestOverlap = 0;
  for (const [index, hit] of state.hits.entries()) {
    const overlap = iou([hit.start, hit.end], openSpan);
    if (hit.video === address.video && overlap > bestOverlap) {
      bestIndex = index;
      bestOverlap = overlap;
    }
  }
  for (const index of state.hits.keys()) {
    cardAt(index).ariaCurrent = String(index === bestIndex);
  }
}

// Writes on each hit whether it has been accepted, rejected or collected for this sentence.
async function showLabelBadges(sentence, requestKey) {
  const { labels } = await get("labels", [
    ["sentence", sentence],
    ["top", MAX_LABELS],
    ["kind", "accepted"],
    ["kind", "rejected"],
    ["kind", "collected"],
  ]);
  if (requestKey !== state.requestKey) {
    return;
  }
  for (const [index, hit] of state.hits.entries()) {
    const labelsOfHit = labels.filter((label) => labelOverlapsHit(label, hit));
    const kinds = new Set(labelsOfHit.map((label) => label.kind));
    cardAt(index).querySelector(".badge").textContent = [...kinds].join(", ");
  }
}

function labelOverlapsHit(label, hit) {
  const hitSpan = [hit.start, hit.end];
  return label.video === hit.video && label.moments.some((span) => iou(span, hitSpan) > BADGE_IOU);
}

function showMoreHits() {
  const address = currentAddress();
  const limit = isSearch(address) ? MAX_HITS : Infinity;
  const top = Math.min(hitCountOf(address) + PAGE_SIZE, limit);
  navigate({ top }, { replace: true });
}

onAddressChange(update);
makeOneTabStop(grid);
byId("more-hits").onclick = showMoreHits;
