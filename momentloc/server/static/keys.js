// The keyboard's shortcuts. stage.html lists them for the user, under "Keys".

import { navigate } from "./address.js";
import { byId } from "./dom.js";
import { player, seek, togglePlaying } from "./playback.js";
import { visibleSection } from "./tabs.js";
import { redo, undo } from "./undo.js";

const ARROW_SEEK_SECONDS = 1;

// While a video is open, each of these keys clicks a button of the player.
const BUTTON_ID_BY_KEY = {
  p: "play",
  ",": "back",
  ".": "forward",
  i: "mark-in",
  o: "mark-out",
  l: "loop",
  z: "zoom",
  m: "mute",
  a: "accept",
  r: "reject",
  c: "collect",
  d: "download",
  s: "like",
  e: "skip-to-label",
  v: "search-here",
};

// Space keeps its usual job on these controls. On the card or row that is already open, it plays and pauses.
const PRESSED_BY_SPACE = "button:not([aria-current=true]), nav button, summary";

function handleKey(event) {
  const { target } = event;
  const key = event.key.toLowerCase();
  if (target.matches("input, select")) {
    if (key === "escape") {
      // By default, Escape would empty a search field.
      event.preventDefault();
      target.blur();
    }
    return;
  }

  const hasCommandKey = event.ctrlKey || event.metaKey;
  if (hasCommandKey && (key === "z" || key === "y")) {
    // By default, the browser would undo the typing in a field that no longer has the focus.
    event.preventDefault();
    const action = key === "y" || event.shiftKey ? redo : undo;
    action();
    return;
  }
  if (event.defaultPrevented || hasCommandKey || event.altKey) {
    return;
  }

  const action = pageAction(key, event.shiftKey) ?? playerAction(key, target);
  if (action) {
    action();
    event.preventDefault();
  }
}

// Returns the function that a key calls whether or not a video is open, or null.
function pageAction(key, hasShift) {
  switch (key) {
    case "/":
      return focusSentence;
    case "j":
      return () => openNeighbour(1);
    case "k":
      return () => openNeighbour(-1);
    case "u":
      return hasShift ? redo : undo;
    default:
      return null;
  }
}

// Returns the function that a key calls in the player, or null.
function playerAction(key, target) {
  if (byId("monitor").hidden) {
    return null;
  }
  if (key === " " && !target.matches(PRESSED_BY_SPACE)) {
    return togglePlaying;
  }
  if (key === "arrowleft") {
    return () => seek(player.currentTime - ARROW_SEEK_SECONDS);
  }
  if (key === "arrowright") {
    return () => seek(player.currentTime + ARROW_SEEK_SECONDS);
  }
  if (Object.hasOwn(BUTTON_ID_BY_KEY, key)) {
    return () => byId(BUTTON_ID_BY_KEY[key]).click();
  }
  return null;
}

function focusSentence() {
  navigate({ tab: "" });
  byId("sentence").focus();
  byId("sentence").select();
}

// Opens the card or row after (1) or before (-1) the one that has the focus, or else the one that is open.
function openNeighbour(offset) {
  const items = [...visibleSection().querySelectorAll(".card, .open")];
  let index = items.indexOf(document.activeElement);
  if (index < 0) {
    index = items.findIndex((item) => item.ariaCurrent === "true");
  }
  const neighbour = items[index + offset];
  if (neighbour) {
    neighbour.focus();
    neighbour.click();
  }
}

addEventListener("keydown", handleKey);
