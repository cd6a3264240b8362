// Sends changes of labels to the server, and makes each a step that can be undone. Call these from a job of the queue.

import { notifyListeners } from "./address.js";
import { formatSpans } from "./format.js";
import { followChange } from "./open_moment.js";
import { post } from "./server.js";
import { showToast } from "./toast.js";
import { record } from "./undo.js";

const QUOTED_CHARACTERS = 40; // A message repeats this much of a sentence.

/** Name a moment in a message, as in “a van backs up” at 0:03.0 – 0:07.5. */
export function describeMoment(sentence, spans) {
  const characters = [...sentence];
  const ellipsis = characters.length > QUOTED_CHARACTERS ? "…" : "";
  const name = sentence ? `“${characters.slice(0, QUOTED_CHARACTERS).join("")}${ellipsis}”` : "the moment";
  return `${name} at ${formatSpans(spans)}`;
}

/** Wait for a request that changes labels, and return its `{ added, deleted }`. The page then shows the store anew. */
export async function applyChange(request) {
  try {
    const change = await request;
    followChange(change);
    return change;
  } finally {
    // A refusal too may mean that the page is out of date.
    notifyListeners({ stale: true });
  }
}

/** Announce a change with `message`, and let it be undone. `what` completes "Undo …". */
export function recordChange(change, message, what) {
  if (change.added.length === 0 && change.deleted.length === 0) {
    showToast("That is already there.");
    return;
  }
  record({ what, reverse: reversalOf(change) });
  showToast(message, { undoable: true });
}

/** Delete one label, unless another tab has changed it. */
export async function deleteLabel(label) {
  const change = await exchange([label.id], []);
  const moment = describeMoment(label.sentence, label.moments);
  recordChange(change, `Deleted ${moment}.`, `deleting ${moment}`);
}

/** Move a collected moment later in the collection, or earlier if `steps` is negative. */
export async function moveCollected(label, steps) {
  const stepsMoved = await move(label.id, steps);
  if (stepsMoved !== 0) {
    const moment = describeMoment(label.sentence, label.moments);
    record({ what: `moving ${moment}`, reverse: reversalOfMove(label.id, stepsMoved) });
    showToast(`Moved ${moment}.`, { undoable: true });
  }
}

function exchange(deletedIds, restoredIds) {
  return applyChange(post("labels/change", { delete: deletedIds, restore: restoredIds, strict: true }));
}

function reversalOf(change) {
  return async () => reversalOf(await exchange(change.added, change.deleted));
}

async function move(id, steps) {
  const answer = await post("collection/move", { id, steps });
  notifyListeners({ stale: true });
  return answer.steps;
}

function reversalOfMove(id, steps) {
  return async () => reversalOfMove(id, await move(id, -steps));
}
