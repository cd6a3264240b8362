import { $, bar, clock, drawMap, element, range } from "./draw.js";

const RESULTS_PAGE = 100;
const LIKELY = 0.5;
const player = $("player");
const durations = new Map();
const state = { library: null, video: "", sentence: "", moments: [], truth: [], stopAt: null, asked: 0, results: null };

const counted = (number, one, many) => `${number.toLocaleString()} ${number === 1 ? one : many}`;

async function get(path, query = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`);
  const body = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

const complain = (error) => { $("message").textContent = error.message; };

function screenNote(text) {
  $("screen-note").textContent = text;
  $("screen-note").hidden = !text;
}

function showVideo(video) {
  if (video === state.video) return;
  Object.assign(state, { video, stopAt: null });
  $("playing").textContent = video;
  screenNote("Loading. A format that browsers cannot play is converted first.");
  player.src = `/video?${new URLSearchParams({ id: video })}`;
  const duration = durations.get(video);
  $("ticks").replaceChildren(...[0, 1, 2, 3, 4].map((n) => element("span", "", clock((duration * n) / 4, duration < 20 ? 1 : 0))));
  $("playhead").style.left = "0";
}

function play(start, end) {
  player.currentTime = start;
  state.stopAt = end;
  player.play().catch(() => {}); // refused when there is no file, which the screen already says
}

function choose(moment) {
  const elsewhere = moment.video !== state.video;
  showVideo(moment.video);
  drawMoments(moment);
  play(moment.start, moment.end);
  if (elsewhere) explain().catch(complain);
}

function drawMoments(chosen) {
  const duration = durations.get(state.video);
  const clickable = (node, action) => {
    node.onclick = (event) => { event.stopPropagation(); action(); };
    return node;
  };
  const truths = state.truth.map((span) => clickable(bar("button", "truth", span, duration, "truth"), () => play(...span)));
  const lanes = truths.length ? [element("div", "lane", ...truths)] : [];
  const rows = state.moments.map((moment, index) => {
    const mark = moment === chosen ? "chosen" : "", rank = String(index + 1);
    if (moment.video === state.video) {
      const span = bar("button", mark, [moment.start, moment.end], duration, rank);
      lanes.push(element("div", "lane", clickable(span, () => choose(moment))));
    }
    const row = element("button", mark,
      element("span", "soft", rank), element("span", "", range(moment.start, moment.end)),
      element("span", "soft", $("scope").value ? "" : moment.video), element("b", "", moment.confidence === null ? moment.score.toFixed(2) : `${Math.round(100 * moment.confidence)}%`));
    row.title = moment.video;
    return element("li", "", clickable(row, () => choose(moment)));
  });
  $("lanes").replaceChildren(...lanes);
  $("moments").replaceChildren(...rows);
  $("no-moments").hidden = rows.length > 0;
}

async function explain(known) {
  const { video, sentence } = state;
  const why = known ?? (await get("/api/moments", { video, sentence })).why;
  if (video !== state.video || sentence !== state.sentence) return;
  const heaviest = Math.max(...why.words.map((word) => word.weight ?? 0));
  $("words").replaceChildren(...why.words.map((word) => {
    const node = element("span", word.known ? "" : "unknown", word.token);
    node.style.setProperty("--weight", heaviest ? word.weight / heaviest : 0);
    node.title = !word.known ? "unknown word" : heaviest ? `attention ${word.weight.toFixed(2)}` : "";
    return node;
  }));
  $("map-note").textContent = `${heaviest ? "Stronger words had more attention at the best moment. " : ""}Each cell is a candidate, stronger for a higher score. Click one to play it.`;
  $("why").hidden = false;
  drawMap($("map"), why, play);
}

async function ask(truth = []) {
  const asked = ++state.asked, sentence = $("sentence").value, video = $("scope").value;
  $("ask").ariaBusy = "true";
  try {
    const answer = await get("/api/moments", { sentence, video });
    if (asked !== state.asked) return;
    Object.assign(state, { sentence, truth, moments: answer.moments });
    const rough = !video && !state.library.comparable;
    $("message").textContent = rough ? `${state.library.model} scores do not compare across videos, so this order is rough.` : "";
    if (answer.moments.every((moment) => moment.confidence !== null && moment.confidence < LIKELY)) {
      $("message").textContent = "No match: nothing is likely. These are the nearest moments.";
    }
    const [best] = answer.moments;
    showVideo(best.video);
    drawMoments(best);
    player.currentTime = best.start;
    await explain(answer.why);
  } catch (error) {
    if (asked !== state.asked) return;
    clearMoments();
    complain(error);
  } finally {
    if (asked === state.asked) $("ask").ariaBusy = "false";
  }
}

function clearMoments() {
  Object.assign(state, { moments: [], truth: [] });
  drawMoments();
  $("why").hidden = true;
}

function resultRow(result) {
  const duration = durations.get(result.video);
  const times = `${result.video} · truth ${result.truth.map((span) => range(...span)).join(", ")} · predicted ${range(...result.prediction)}`;
  const row = element("button", "",
    element("span", "soft", `IoU ${result.iou.toFixed(2)}`),
    element("span", "", result.sentence, element("span", "soft", times)),
    element("span", "tracks",
      element("span", "lane", ...result.truth.map((span) => bar("span", "truth", span, duration))),
      element("span", "lane", bar("span", "", result.prediction, duration))));
  row.onclick = () => {
    $("sentence").value = result.sentence;
    $("scope").value = result.video;
    showTab("find");
    ask(result.truth);
  };
  return element("li", "", row);
}

function moreResults() {
  const shown = $("rows").childElementCount;
  $("rows").append(...state.results.slice(shown, shown + RESULTS_PAGE).map(resultRow));
  $("more").hidden = $("rows").childElementCount === state.results.length;
}

async function showTab(name) {
  for (const tab of ["find", "results"]) {
    $(tab).hidden = tab !== name;
    $(`tab-${tab}`).ariaSelected = String(tab === name);
  }
  if (name !== "results") return;
  player.pause();
  if (state.results) return;
  state.results = [];
  $("results-note").textContent = "Scoring…";
  try {
    state.results = (await get("/api/results")).results;
    $("results-note").textContent = `${counted(state.results.length, "query", "queries")}. Click one to watch it.`;
    moreResults();
  } catch (error) {
    state.results = null;
    $("results-note").textContent = error.message;
  }
}

function followPlayer() {
  if (state.stopAt !== null && player.currentTime >= state.stopAt) {
    state.stopAt = null;
    player.pause();
  }
  $("playhead").style.left = `${Math.min((100 * player.currentTime) / durations.get(state.video), 100)}%`;
}

function everyFrame() {
  followPlayer();
  if (!player.paused) requestAnimationFrame(everyFrame);
}

player.onplay = everyFrame;
player.ontimeupdate = followPlayer;
player.onseeking = () => { if (player.currentTime > state.stopAt) state.stopAt = null; };
player.onloadeddata = () => screenNote("");
player.onerror = () => screenNote("There is no video file to play: the features were imported, or the file has moved.");
$("timeline").onclick = (event) => {
  const box = $("timeline").getBoundingClientRect();
  state.stopAt = null;
  player.currentTime = ((event.clientX - box.left) / box.width) * durations.get(state.video);
};
$("ask").onsubmit = (event) => { event.preventDefault(); ask(); };
$("scope").onchange = () => {
  showVideo($("scope").value || state.video);
  clearMoments();
  if ($("sentence").value.trim()) ask();
};
$("tab-find").onclick = () => showTab("find");
$("tab-results").onclick = () => showTab("results");
$("more").onclick = moreResults;

get("/api/library").then((library) => {
  state.library = library;
  for (const { id, duration } of library.videos) {
    durations.set(id, duration);
    $("scope").append(new Option(id, id));
  }
  $("about").textContent = `${library.model} · ${counted(library.videos.length, "video", "videos")}`;
  showVideo(library.videos[0].id);
}).catch(complain);
