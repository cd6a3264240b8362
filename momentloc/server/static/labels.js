// The Labels tab: its list and filters, and importing and exporting.

import { navigate, onAddressChange } from "./address.js";
import { applyChange, recordChange } from "./changes.js";
import { byId } from "./dom.js";
import { formatCount } from "./format.js";
import { describeLine, followLabels, labelRow } from "./label_list.js";
import { download, upload } from "./server.js";
import { showError } from "./toast.js";
import { enqueue } from "./undo.js";

// Each filter is a parameter of `/api/v1/labels`. Its field's id is "label-" and its name, and its key in the address is
// "label_" and its name.
const FILTERS = ["match", "verdict", "split"];
const SPLIT_NAMES = { train: "training", val: "validation", test: "test" };

let chosenSplit = "";

function query(address) {
  const filters = FILTERS.map((name) => [name, address[`label_${name}`] ?? ""]);
  return [["kind", "accepted"], ["kind", "rejected"], ["order", "place"], ...filters];
}

function splitName(split) {
  return `${SPLIT_NAMES[split] ?? split} set`;
}

function row(label) {
  // Only the pictures of videos are trained and tested on.
  const isScored = label.split && label.video_kind === "video";
  return labelRow(label, {
    tag: label.kind === "rejected" ? "rejected" : "",
    fact: describeLine(label.hit) || (isScored ? splitName(label.split) : ""),
  });
}

function describe({ count, total, splits }) {
  const offeredSplits = new Set([...splits, chosenSplit].filter(Boolean));
  const options = [...offeredSplits].map((split) => new Option(splitName(split), split));
  byId("label-split").replaceChildren(new Option("any set", ""), ...options);
  byId("label-split").value = chosenSplit;
  byId("label-filters").hidden = total === 0;
  byId("labels-note").textContent = noteFor(count, total);
}

function noteFor(count, total) {
  if (total === 0) {
    return "No labels yet. Accept or reject a hit, or mark a moment and type its sentence.";
  }
  if (count < total) {
    return `The filters leave ${count.toLocaleString("en")} of ${formatCount(total, "label")}.`;
  }
  return "Open one to correct it.";
}

function showFilters(address) {
  chosenSplit = address.label_split ?? "";
  for (const name of FILTERS) {
    const field = byId(`label-${name}`);
    const value = address[`label_${name}`] ?? "";
    // Setting a value moves the caret.
    if (field.value !== value) {
      field.value = value;
    }
  }
}

function importChosenFile() {
  const input = byId("label-file");
  const [file] = input.files;
  enqueue(async () => {
    const change = await applyChange(upload("labels/import", file));
    const count = formatCount(change.added.length, "label");
    recordChange(change, `Imported ${count}.`, `importing ${count}`);
  });
  // Emptying the input lets the same file be chosen again.
  input.value = "";
}

onAddressChange(showFilters);
followLabels({ tab: "labels", badgeId: "labelled", query, row, describe });
for (const name of FILTERS) {
  const field = byId(`label-${name}`);
  field.oninput = () => navigate({ [`label_${name}`]: field.value }, { replace: true });
}
byId("export-labels").onclick = () => download("labels/export").catch(showError);
byId("import").onclick = () => byId("label-file").click();
byId("label-file").onchange = importChosenFile;
