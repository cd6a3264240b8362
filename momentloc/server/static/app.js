// Tabs, keys, and keeping up with the server.

import { onAdapt, showAdapting } from "./adapt.js";
import { announce, go, onChange } from "./address.js";
import { $, complain, counted } from "./dom.js";
import { setLibrary } from "./find.js";
import { undo } from "./labels.js";
import { playOn, player, seek } from "./player.js";
import "./results.js";
import { get } from "./server.js";

const POLL_MS = 2000;
const TABS = ["find", "collection", "labels", "results"];
const BUTTON_KEYS = {
  p: "play", ",": "back", ".": "forward", i: "mark-in", o: "mark-out", l: "loop", z: "zoom", m: "mute",
  a: "accept", r: "reject", c: "collect", d: "download", s: "like",
};

const scrolled = {};
let tab, version, reachable = true;

onChange((address) => {
  const wanted = TABS.includes(address.tab) ? address.tab : "find";
  document.title = address.sentence ? `${address.sentence} · momentloc` : "momentloc";
  if (wanted === tab) return;
  scrolled[tab] = $("lists").scrollTop;
  tab = wanted;
  for (const name of TABS) $(name).hidden = name !== tab;
  for (const link of document.querySelectorAll("[data-tab]")) link.ariaCurrent = String(link.dataset.tab === tab);
  $("lists").scrollTop = scrolled[tab] ?? 0;
});
for (const link of document.querySelectorAll("[data-tab]")) {
  link.onclick = () => go({ tab: link.dataset.tab === "find" ? "" : link.dataset.tab });
}

function openNeighbour(direction) {
  const items = [...$(tab).querySelectorAll(".card, .open")];
  const focused = items.indexOf(document.activeElement), at = focused >= 0 ? focused : items.findIndex((item) => item.ariaCurrent === "true");
  items[at + direction]?.focus();
  items[at + direction]?.click();
}

addEventListener("keydown", (event) => {
  const { target } = event, key = event.key.toLowerCase();
  if (target.matches("input, select")) {
    if (key !== "escape") return;
    event.preventDefault(); // which would empty a search field
    return target.blur();
  }
  if ((event.ctrlKey || event.metaKey) && key === "z") return undo().catch(complain);
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const watching = !$("monitor").hidden;
  if (key === "/") {
    go({ tab: "" });
    $("sentence").focus();
    $("sentence").select();
  } else if (key === "j" || key === "k") openNeighbour(key === "j" ? 1 : -1);
  else if (key === "u") undo().catch(complain);
  else if (watching && key === " " && !target.matches("button:not([aria-current=true]), nav button, summary")) playOn();
  else if (watching && ["arrowleft", "arrowright"].includes(key)) seek(player.currentTime + (key === "arrowleft" ? -1 : 1));
  else if (watching && Object.hasOwn(BUTTON_KEYS, key)) $(BUTTON_KEYS[key]).click();
  else return;
  event.preventDefault();
});

async function refresh() {
  try {
    const library = await get("/api/state");
    $("about").textContent = [...new Set([library.model, library.run]), counted(library.videos, "video")].filter(Boolean).join(" · ");
    setLibrary(library);
    showAdapting(library);
    if (!version) announce();
    else if (library.version !== version || !reachable) announce({ stale: true, retry: !reachable });
    [version, reachable] = [library.version, true];
  } catch (error) {
    reachable = false;
    $("about").textContent = error.message;
  }
  $("about").classList.toggle("problem", !reachable);
}

async function poll() {
  if (!document.hidden || !version) await refresh();
  setTimeout(poll, POLL_MS);
}

onAdapt(refresh);
poll();
