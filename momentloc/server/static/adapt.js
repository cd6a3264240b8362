// The controls of the Labels tab that adapt the scorer to the labels, and undo that.

import { byId } from "./dom.js";
import { post } from "./server.js";
import { showError } from "./toast.js";

/** Show the progress or the outcome of adapting, from what `/api/v1/state` answered. */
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
  byId("adapt").onclick = () => post("adapt").then(refresh, showError);
  byId("unadapt").onclick = () => post("adapt/undo").then(refresh, showError);
}

function describeStatus(status) {
  if (status.running) {
    return `${status.progress}…`;
  }
  if (status.error) {
    return status.error;
  }
  return status.message || (status.verdict?.summary ?? "");
}
