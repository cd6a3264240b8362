// Learning from the labels: progress, the verdict, the way back, and what to label next.

import { $, complain, element, fill } from "./dom.js";
import { card } from "./find.js";
import { get, post } from "./server.js";

export function showAdapting({ adapting, can_adapt: can, model }) {
  $("adapt").hidden = $("suggest").hidden = !can;
  $("adapt").ariaDisabled = String(adapting.running);
  $("unadapt").hidden = model !== "adapted" || adapting.running;
  $("verdict").textContent = adapting.running ? `${adapting.progress}…` : adapting.error || (adapting.verdict?.summary ?? "");
}

export function onAdapt(refresh) {
  $("adapt").onclick = () => post("/api/adapt").then(refresh, complain);
  $("unadapt").onclick = () => post("/api/adapt/undo").then(refresh, complain);
}

$("suggest").onclick = async () => {
  const say = (text) => fill($("suggestions"), [element("li", "hint", text)]);
  say("Looking…");
  try {
    const { moments } = await get("/api/suggestions");
    if (moments.length) fill($("suggestions"), moments.map((hit) => card(hit, { text: hit.sentence })));
    else say("Label a few hits of your own searches first.");
  } catch (error) {
    say(error.message);
  }
};
