// Undo and redo, and the queue that runs every change in the order in which the user asked for it.
// A step is `{ what, reverse }`. `what` completes "Undo …". `reverse()` takes the step back, and returns the function
// that takes that back in turn.

import { byId } from "./dom.js";
import { afterTrims } from "./frames.js";
import { showError, showToast } from "./toast.js";

const CONFLICT_STATUS = 409; // The server's answer to a change whose labels another tab has changed first.

const doneSteps = [];
const undoneSteps = [];
const listeners = [];

let lastJob = Promise.resolve();
let jobCount = 0;
let changeCount = 0; // How many of those jobs may change the store.

/** Run `job` once every earlier one has ended, and show any error that it throws. */
export function enqueue(job, { isChange = true } = {}) {
  countJobs(1, isChange);
  lastJob = lastJob
    .then(job)
    .catch(showError)
    .then(() => countJobs(-1, isChange));
}

/** Return whether a change is still on its way to the store. */
export function isSaving() {
  return changeCount > 0;
}

/** Have `listener()` called whenever a job joins or leaves the queue. */
export function onQueueChange(listener) {
  listeners.push(listener);
}

/** Add a step that has just been done. Call it from a job, so that the steps keep their order. */
export function record(step) {
  doneSteps.push(step);
  undoneSteps.length = 0;
}

/** Take back the latest step. */
export function undo() {
  afterTrims(() => enqueue(() => reverseLatest(doneSteps, undoneSteps, { verb: "undo", pastVerb: "Undone" })));
}

/** Do again the step that was last taken back. */
export function redo() {
  afterTrims(() => enqueue(() => reverseLatest(undoneSteps, doneSteps, { verb: "redo", pastVerb: "Redone" })));
}

async function reverseLatest(fromSteps, toSteps, { verb, pastVerb }) {
  const step = fromSteps.at(-1);
  if (!step) {
    showToast(`Nothing to ${verb}.`);
    return;
  }
  try {
    const reverse = await step.reverse();
    fromSteps.pop();
    toSteps.push({ what: step.what, reverse });
    showToast(`${pastVerb}: ${step.what}.`);
  } catch (error) {
    // After a conflict the step can never be reversed, and it must not block the earlier ones.
    if (error.status === CONFLICT_STATUS) {
      fromSteps.pop();
    }
    throw new Error(`Cannot ${verb} ${step.what}. ${error.message}`);
  }
}

function countJobs(difference, isChange) {
  jobCount += difference;
  if (isChange) {
    changeCount += difference;
  }
  byId("history").ariaBusy = String(jobCount > 0);
  describeButton(byId("undo-step"), doneSteps, "Undo", "U");
  describeButton(byId("redo-step"), undoneSteps, "Redo", "Shift+U");
  for (const listener of listeners) {
    listener();
  }
}

function describeButton(button, steps, verb, key) {
  const step = steps.at(-1);
  button.ariaDisabled = String(!step);
  button.title = step ? `${verb} ${step.what} (${key})` : "";
}

function warnIfSaving(event) {
  if (isSaving()) {
    event.preventDefault();
  }
}

byId("undo").onclick = undo;
byId("undo-step").onclick = undo;
byId("redo-step").onclick = redo;
addEventListener("beforeunload", warnIfSaving);
