// The transcript beside the player. It follows the playhead, and a click on a line plays that line.

import { openLine } from "./address.js";
import { button, byId, element } from "./dom.js";
import { formatTime } from "./format.js";
import { player } from "./playback.js";

const list = byId("lines");
let shownLines = [];

/** Show a video's lines, each `{ start, end, text }`. With none, the transcript is hidden. */
export function showTranscript(lines) {
  shownLines = lines;
  byId("transcript").hidden = lines.length === 0;
  list.replaceChildren(...lines.map(lineItem));
}

function lineItem(line) {
  const time = element("span", "soft", formatTime(line.start, 0));
  return element("li", "", button("", () => openLine(line), time, line.text));
}

function highlightCurrentLine() {
  const index = shownLines.findLastIndex((line) => line.start <= player.currentTime);
  const current = list.children[index];
  const previous = list.querySelector(".chosen");
  if (!current || current === previous) {
    return;
  }
  previous?.classList.remove("chosen");
  current.classList.add("chosen");
  list.scrollTop = current.offsetTop - list.clientHeight / 3;
}

player.addEventListener("timeupdate", highlightCurrentLine);
