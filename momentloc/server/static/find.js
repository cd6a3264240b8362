// The Find tab: the question, its filters, and the grid of hits.

import { EXAMPLE, FILTERS, NO_MOMENT, blank, go, here, onChange, openMoment, pick, time } from "./address.js";
import { $, button, complain, element, fill, iou, range, videoName } from "./dom.js";
import { get, still, upload } from "./server.js";
import { showHits } from "./stage.js";

const PAGE = 12, MOST = 1000, MAX_CHARACTERS = 2000, LIKELY = 0.5;
const QUESTION = ["sentence", ...EXAMPLE, ...FILTERS];

const state = { question: null, key: "", hits: [], shown: "", library: {}, opensBest: false };

export const setLibrary = (library) => { state.library = library; $("track").hidden = library.tracks.length < 2; };

export function card(hit, more = {}) {
  const sure = hit.confidence === null ? hit.score.toFixed(2) : `${Math.round(100 * hit.confidence)}%`;
  const merit = Object.assign(element("b", "", sure), { title: hit.confidence === null ? "score" : "confidence" });
  const words = more.text ?? (hit.line && `“${hit.line}”`);
  const node = button(`card ${hit.confidence !== null && hit.confidence < LIKELY ? "unlikely" : ""}`,
    () => openMoment(hit.video, [hit.start, hit.end], more),
    element("span", "picture", still(hit.video, (hit.start + hit.end) / 2), element("span", "badge")),
    videoName(hit.video),
    element("span", "facts", range(hit.start, hit.end), hit.line ? element("span", "soft", "speech") : "", merit),
    words ? element("span", "said", words) : "");
  return element("li", "", node);
}

function describe(answer, address) {
  const notes = [];
  if (address.image) notes.push("Moments that look like your picture.");
  if (address.like) notes.push(`Moments that look like ${address.like}, ${range(+address.like_start, +address.like_end)}.`);
  if (!answer.moments.length) notes.push("No match: nothing passes the filters, or those words were never said.");
  else if (answer.match === false) notes.push("No match: nothing is likely. These are the nearest moments.");
  if (answer.unknown.length) notes.push(`The model does not know: ${answer.unknown.slice(0, 8).join(", ")}.`);
  if (address.sentence && !address.scope && state.library.comparable === false) {
    notes.push(`${state.library.model} scores do not compare across videos, so this order is rough.`);
  }
  return notes.join(" ");
}

function draw(hits) {
  state.hits = hits;
  const drawn = JSON.stringify(hits);
  if (drawn !== state.shown) fill($("hits"), hits.map((hit) => card(hit)));
  state.shown = drawn;
  showHits(hits);
}

async function update(address, { stale }) {
  const question = pick(QUESTION), top = Number(address.top) || PAGE, key = JSON.stringify([question, top]);
  const isNew = JSON.stringify(question) !== state.question;
  if (isNew) {
    state.question = JSON.stringify(question);
    for (const name of ["sentence", ...FILTERS]) $("ask").elements[name].value = address[name] ?? "";
    $("filter-count").textContent = Object.keys(pick(FILTERS)).length || "";
    $("lists").scrollTop = 0;
    $("message").textContent = "";
    $("more-hits").hidden = true;
    draw([]);
  }
  markChosen();
  if (key === state.key && !stale) return;
  state.key = key;
  const asks = Boolean(address.sentence || address.image || address.like);
  $("ask").ariaBusy = String(asks && !stale);
  try {
    if (asks) await search(question, top, key);
    else await browse(address, key);
  } catch (error) {
    if (key !== state.key) return;
    state.key = "";
    draw([]);
    $("message").textContent = error.message;
  }
  if (key === state.key || !state.key) $("ask").ariaBusy = "false";
}

async function search(question, top, key) {
  const answer = await get("/api/search", { ...question, top });
  if (key !== state.key) return;
  draw(answer.moments);
  $("message").textContent = describe(answer, question);
  $("more-hits").hidden = answer.moments.length < top || top >= MOST;
  const [best] = answer.moments, address = here();
  // In a narrow window the player would cover the hits.
  if (best && !address.video && !address.tab && state.opensBest && matchMedia("(min-width: 901px)").matches) {
    go({ video: best.video, start: time(best.start), end: time(best.end) }, { replace: true });
  }
  state.opensBest = false;
  markChosen();
  if (question.sentence) await markLabelled(question.sentence, key);
}

// With no question, some videos to open and mark by hand.
async function browse(address, key) {
  const { videos } = await get("/api/videos", { match: address.scope ?? address.folder ?? "" });
  if (key !== state.key || state.shown === String(videos)) return;
  state.shown = String(videos);
  fill($("hits"), videos.slice(0, PAGE).map((video) => element("li", "",
    button("card", () => go({ ...NO_MOMENT, video }), element("span", "picture", still(video, 0)), videoName(video)))));
}

async function markLabelled(sentence, key) {
  const kinds = ["accepted", "rejected", "collected"].map((kind) => ["kind", kind]);
  const { labels } = await get("/api/labels", [["sentence", sentence], ["top", MOST], ...kinds]);
  if (key !== state.key) return;
  state.hits.forEach((hit, index) => {
    const own = labels.filter((label) => label.video === hit.video && label.moments.some((span) => iou(span, [hit.start, hit.end]) > 0.1));
    $("hits").children[index].querySelector(".badge").textContent = [...new Set(own.map((label) => label.kind))].join(", ");
  });
}

function markChosen() {
  const { video, start, end } = here();
  const overlaps = state.hits.map((hit) => (hit.video === video ? iou([hit.start, hit.end], [+start, +end]) || 0 : 0));
  const chosen = overlaps.some(Boolean) ? overlaps.indexOf(Math.max(...overlaps)) : -1;
  state.hits.forEach((_, index) => { $("hits").children[index].firstChild.ariaCurrent = String(index === chosen); });
}

function ask(changes) {
  const address = here(), same = changes.sentence && changes.sentence === (address.text ?? address.sentence);
  const filters = Object.fromEntries(FILTERS.map((name) => [name, $("ask").elements[name].value.trim()]));
  state.opensBest = true;
  state.key = "";
  go({ ...(same && address.truth ? {} : NO_MOMENT), top: "", ...filters, ...changes });
}

function submit() {
  const sentence = $("sentence").value.trim();
  if (sentence.length > MAX_CHARACTERS) {
    $("message").textContent = `The sentence has ${sentence.length.toLocaleString("en")} characters; the limit is 2,000.`;
  } else ask(sentence ? { sentence, ...blank(EXAMPLE) } : { sentence });
}

async function askByPicture(file) {
  try {
    if (file) ask({ ...blank([...EXAMPLE, "sentence", "tab"]), ...(await upload("/api/pictures", file)) });
  } catch (error) {
    complain(error);
  }
}

async function suggestNames(event) {
  const { value, list } = event.target, { videos } = await get("/api/videos", { match: value }).catch(() => ({ videos: [] }));
  const names = list.id === "videos" ? videos : videos.map((video) => video.slice(0, Math.max(video.lastIndexOf("/"), 0)));
  if (value === event.target.value) list.replaceChildren(...[...new Set(names)].filter(Boolean).map((name) => new Option(name)));
}

onChange(update);
$("ask").onsubmit = (event) => { event.preventDefault(); submit(); };
for (const name of FILTERS) $("ask").elements[name].onchange = submit;
for (const name of ["scope", "folder"]) Object.assign($("ask").elements[name], { oninput: suggestNames, onfocus: suggestNames });
$("clear-filters").onclick = () => go(blank(FILTERS));
$("more-hits").onclick = () => go({ top: Math.min((Number(here().top) || PAGE) + PAGE, MOST) }, { replace: true });
$("by-picture").onclick = () => $("picture").click();
$("picture").onchange = () => askByPicture($("picture").files[0]).then(() => { $("picture").value = ""; });
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  askByPicture(event.dataTransfer.files[0]);
});
