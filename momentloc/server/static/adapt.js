// The controls of the Labels tab that adapt the scorer to the labels, undo that, and suggest what to label next.

import { hitCard } from "./cards.js";
import { byId, element, fillList } from "./dom.js";
import { get, post } from "./server.js";
import { showError } from "./toast.js";

/** Show the progress or the outcome of adapting, from what `/api/state` answered. */
export function showAdapting(library) {
  const status = library.adapting;
  byId("adapt").hidden = !library.can_adapt;
  byId("suggest").hidden = !library.can_adapt;
  byId("adapt").ariaDisabled = String(status.running);
  byId("unadapt").hidden = library.model !== "adapted" || status.running;
  byId("verdict").textContent = describeStatus(status);
}

/** Make the buttons work. `refresh` is called as soon as the server has begun to adapt, or has undone that. */
export function connectAdaptButtons(refresh) {
  byId("adapt").onclick = () => post("/api/adapt").then(refresh, showError);
  byId("unadapt").onclick = () => post("/api/adapt/undo").then(refresh, showError);
  byId("suggest").onclick = showSuggestions;
}

function describeStatus(status) {
  if (status.running) {
    return `${status.progress}…`;
  }
  if (status.error) {
    return status.error;
  }
  return status.verdict?.summary ?? "";
}

async function showSuggestions() {
  showSuggestionsNote("Looking…");
  try {
    const { moments } = await get("/api/suggestions");
    if (moments.length > 0) {
      const cards = moments.map((hit) => hitCard(hit, { text: hit.sentence }));
      fillList(byId("suggestions"), cards);
    } else {
      showSuggestionsNote("Label a few hits of your own searches first.");
    }
  } catch (error) {
    showSuggestionsNote(error.message);
  }
}

function showSuggestionsNote(text) {
  fillList(byId("suggestions"), [element("li", "hint", text)]);
}
