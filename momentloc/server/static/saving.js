// Accept, Reject and Collect, and the lines under them that say whether the open moment is saved.

import { onAddressChange, remember } from "./address.js";
import { applyChange, describeMoment, recordChange } from "./changes.js";
import { byId } from "./dom.js";
import { afterTrims } from "./frames.js";
import { SLOTS, currentMoment, currentStanding, fetchLabels, link, slotOf, standingOf } from "./open_moment.js";
import { post } from "./server.js";
import { showError, showToast } from "./toast.js";
import { enqueue, isSaving, onQueueChange } from "./undo.js";

const KINDS = {
  accepted: { buttonId: "accept", verb: "Accept", done: "Accepted", doing: "accepting", message: "Label saved." },
  rejected: {
    buttonId: "reject",
    verb: "Reject",
    done: "Rejected",
    doing: "rejecting",
    message: "Saved as not a match.",
  },
  collected: { buttonId: "collect", verb: "Collect", done: "Collected", doing: "collecting", message: "Collected." },
};
const SLOT_NOUNS = { label: "label", collected: "collected moment" };

// Saving

// `chooseKind(standings)` runs once the earlier jobs have ended, since they may change how the moment stands.
function saveOpenMoment(chooseKind, options = {}) {
  afterTrims(() => saveMoment(currentMoment(), chooseKind, options));
}

function saveMoment(moment, chooseKind, { asNew = false }) {
  if (!moment.span) {
    showError(new Error("Mark a moment first, with In and Out."));
    return;
  }
  enqueue(async () => {
    const labels = await fetchLabels(moment);
    const standings = Object.fromEntries(SLOTS.map((slot) => [slot, standingOf(moment, slot, labels)]));
    const kind = chooseKind(standings);
    await save(moment, kind, asNew ? { status: "new" } : standings[slotOf(kind)]);
  });
}

async function save(moment, kind, { status, label }) {
  const slot = slotOf(kind);
  if (status === "gone") {
    throw new Error(`Not saved. ${describeGone(slot)} Open it again, or choose “Add as new”.`);
  }
  if (status === "saved" && label.kind === kind) {
    link(moment, slot, label.id);
    showToast(`That is already ${kind}.`);
    return;
  }

  const { video, span, sentence, hit } = moment;
  if (!sentence && slot === "label") {
    byId("label").focus();
    throw new Error("Type what happens in this moment first.");
  }
  const [start, end] = span;
  const fields = { video, start, end, sentence, kind, ...hit, replacing: label?.id, strict: true };
  const change = await applyChange(post("labels", fields));
  link(moment, slot, change.id);

  const name = describeMoment(sentence, [span]);
  if (label?.kind === kind) {
    recordChange(change, `Corrected the ${SLOT_NOUNS[slot]}.`, `correcting ${name}`);
  } else {
    recordChange(change, KINDS[kind].message, `${KINDS[kind].doing} ${name}`);
  }
}

// Enter saves the moment as what it already is, so that correcting a rejected label does not accept it.
function kindForEnter(standings) {
  if (standings.label.status === "new" && standings.collected.status !== "new") {
    return "collected";
  }
  return verdictOf(standings);
}

function verdictOf(standings) {
  return standings.label.label?.kind ?? "accepted";
}

// Showing how the moment stands

function describeGone(slot) {
  return `The ${SLOT_NOUNS[slot]} that you opened has been changed or deleted since.`;
}

function describeStanding(slot, { status, label }) {
  switch (status) {
    case "saved":
      return slot === "label" ? `Saved as ${label.kind}.` : "In the collection.";
    case "changed": {
      const original = describeMoment(label.sentence, label.moments);
      const verb = buttonText(label.kind, { status, label });
      return `Changes not saved. ${verb} replaces ${original}, which is ${label.kind}.`;
    }
    case "gone":
      return describeGone(slot);
    default:
      return slot === "label" ? "Not labelled." : "";
  }
}

function buttonText(kind, { status, label }) {
  if (label?.kind !== kind) {
    return KINDS[kind].verb;
  }
  if (status === "saved") {
    return KINDS[kind].done;
  }
  return kind === "collected" ? "Update" : "Save";
}

function setStatusLine(slot, text, status) {
  const line = byId(`${slot}-status`);
  line.dataset.status = status;
  // A screen reader would read the line again at each key, if its text were set again.
  if (line.firstElementChild.textContent !== text) {
    line.firstElementChild.textContent = text;
  }
  byId(`${slot}-as-new`).hidden = status !== "changed" && status !== "gone";
}

function draw() {
  const standings = Object.fromEntries(SLOTS.map((slot) => [slot, currentStanding(slot)]));
  if (isSaving() || !standings.label) {
    setStatusLine("label", isSaving() ? "Saving…" : "Checking…", "waiting");
    setStatusLine("collected", "", "waiting");
    return;
  }
  for (const slot of SLOTS) {
    setStatusLine(slot, describeStanding(slot, standings[slot]), standings[slot].status);
  }
  for (const [kind, { buttonId }] of Object.entries(KINDS)) {
    byId(buttonId).textContent = buttonText(kind, standings[slotOf(kind)]);
    byId(buttonId).classList.toggle("primary", kind === kindForEnter(standings));
  }
}

// The typed sentence goes into the address, so that nothing that redraws the page can lose it.
function rememberSentence() {
  // An empty value would remove the key, and bring back the search's sentence.
  remember({ text: byId("label").value || " " });
  draw();
}

function saveOnEnter(event) {
  if (event.key === "Enter" && !event.isComposing) {
    saveOpenMoment(kindForEnter);
  }
}

onAddressChange(draw);
onQueueChange(draw);
byId("label").oninput = rememberSentence;
byId("label").onkeydown = saveOnEnter;
for (const [kind, { buttonId }] of Object.entries(KINDS)) {
  byId(buttonId).onclick = () => saveOpenMoment(() => kind);
}
byId("label-as-new").onclick = () => saveOpenMoment(verdictOf, { asNew: true });
byId("collected-as-new").onclick = () => saveOpenMoment(() => "collected", { asNew: true });
