// The toast: a message at the foot of the page that goes away by itself.

import { byId } from "./dom.js";

const MESSAGE_MS = 8000; // How long a message stays.
const PROBLEM_MS = 20_000; // How long an error stays.

let hideTimer;

/** Show a message, or hide the toast if `text` is empty. `undoable` adds Undo. `stays` keeps it until the next. */
export function showToast(text, { undoable = false, isProblem = false, stays = false } = {}) {
  const toast = byId("toast");
  toast.firstElementChild.textContent = text;
  toast.classList.toggle("shown", Boolean(text) || isProblem);
  toast.classList.toggle("problem", isProblem);
  byId("undo").hidden = !undoable;

  clearTimeout(hideTimer);
  if (!stays) {
    hideTimer = setTimeout(() => showToast(""), isProblem ? PROBLEM_MS : MESSAGE_MS);
  }
}

/** Show an error's message. */
export function showError(error) {
  showToast(error.message, { isProblem: true });
}
