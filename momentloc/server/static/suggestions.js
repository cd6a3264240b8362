// "What to label next": cards of the hits that are most worth labelling, each marked once it has a verdict.

import { currentAddress, decodeSpan, onAddressChange } from "./address.js";
import { hitCard } from "./cards.js";
import { byId, fillList } from "./dom.js";
import { get } from "./server.js";
import { iou } from "./spans.js";

const MAX_LABELS = 100_000; // How many labels of the cards' videos are fetched.

const grid = byId("suggestions");

let hits = [];
let requestCount = 0;

async function showSuggestions() {
  showCards([], "Looking…");
  try {
    const { moments } = await get("suggestions");
    const emptyNote = "Label a few hits of your own searches first.";
    showCards(moments, moments.length > 0 ? describeProgress(0, moments.length) : emptyNote);
  } catch (error) {
    showCards([], error.message);
  }
}

function showCards(newHits, note) {
  hits = newHits;
  const items = hits.map((hit) => hitCard(hit, { text: hit.sentence }));
  fillList(grid, items);
  byId("suggestions-note").textContent = note;
}

function describeProgress(doneCount, count) {
  const advice = doneCount < count ? "Open each, and accept or reject it." : "Ask again for more.";
  return `${doneCount} of ${count} done. ${advice}`;
}

function cardAt(index) {
  return grid.children[index].querySelector(".card");
}

function isAbout(hit, video, sentence, spans) {
  return hit.video === video && hit.sentence === sentence && spans.some((span) => iou(span, [hit.start, hit.end]) > 0);
}

function markOpenCard() {
  const address = currentAddress();
  const spans = [decodeSpan(address)].filter(Boolean);
  for (const [index, hit] of hits.entries()) {
    cardAt(index).ariaCurrent = String(isAbout(hit, address.video, address.text, spans));
  }
}

async function markDoneCards() {
  requestCount += 1;
  const requestNumber = requestCount;
  const videos = hits.map((hit) => ["video", hit.video]);
  const { labels } = await get("labels", [["top", MAX_LABELS], ...videos]);
  if (requestNumber !== requestCount || hits.length === 0) {
    return;
  }
  for (const [index, hit] of hits.entries()) {
    const label = labels.find(({ video, sentence, moments }) => isAbout(hit, video, sentence, moments));
    cardAt(index).classList.toggle("done", Boolean(label));
    cardAt(index).querySelector(".badge").textContent = label?.kind ?? "";
  }
  byId("suggestions-note").textContent = describeProgress(grid.querySelectorAll(".done").length, hits.length);
}

function update(_address, { stale }) {
  markOpenCard();
  if (stale && hits.length > 0) {
    // If the server is down, the header already says so.
    markDoneCards().catch(() => {});
  }
}

onAddressChange(update);
byId("suggest").onclick = showSuggestions;
