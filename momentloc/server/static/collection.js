// The Collection tab: its numbered list, reordering and clearing it, and exporting it.

import { applyChange, moveCollected, recordChange } from "./changes.js";
import { button, byId } from "./dom.js";
import { formatCount } from "./format.js";
import { describeLine, followLabels, labelRow } from "./label_list.js";
import { download, get, post } from "./server.js";
import { showError } from "./toast.js";
import { enqueue } from "./undo.js";

const PROGRESS_MS = 500; // The pause between requests for an export's progress.

let isExporting = false;

function row(label, index, { count }) {
  const earlier = moveButton(label, -1, "↑", "Move earlier");
  const later = moveButton(label, 1, "↓", "Move later");
  earlier.ariaDisabled = String(index === 0);
  later.ariaDisabled = String(index === count - 1);
  return labelRow(label, {
    tag: String(index + 1),
    fact: describeLine(label.hit),
    buttons: [earlier, later],
  });
}

function moveButton(label, steps, arrow, action) {
  const node = button("move writes", () => enqueue(() => moveCollected(label, steps)), arrow);
  node.title = action;
  node.ariaLabel = `${action}: ${label.sentence}`;
  node.dataset.focusKey = `${label.id} ${steps}`;
  return node;
}

function describe({ total }) {
  byId("clear-collection").hidden = total === 0;
  if (total > 0) {
    byId("collection-note").textContent = "Exports keep this order. Open one to correct it.";
  } else {
    byId("collection-note").textContent = "Nothing yet. Collect moments from any search, then export them together.";
  }
}

async function clearCollection() {
  const change = await applyChange(post("collection/clear"));
  if (change.deleted.length > 0) {
    const count = formatCount(change.deleted.length, "moment");
    recordChange(change, `Cleared ${count} from the collection.`, `clearing ${count}`);
  }
}

async function exportCollection() {
  if (isExporting) {
    return;
  }
  const format = byId("format").value;
  setExporting(true);
  const progressTimer = format === "clips" ? setInterval(showProgress, PROGRESS_MS) : undefined;
  try {
    // What was asked for just before must be in the export.
    await new Promise((resolve) => enqueue(resolve, { isChange: false }));
    await (format === "clips" ? download("collection/clips") : download("collection/export", { format }));
  } catch (error) {
    showError(error);
  }
  clearInterval(progressTimer);
  setExporting(false);
}

function setExporting(value) {
  isExporting = value;
  byId("export").ariaDisabled = String(value);
  byId("export-progress").hidden = !value;
  byId("export-bar").removeAttribute("value");
  byId("export-note").textContent = "Exporting…";
}

async function showProgress() {
  const progress = await get("collection/progress").catch(() => null);
  if (isExporting && progress?.count) {
    byId("export-bar").value = (progress.number - 1) / progress.count;
    byId("export-note").textContent = `Cutting clip ${progress.number} of ${progress.count}…`;
  }
}

followLabels({ tab: "collection", badgeId: "collected", query: () => [["kind", "collected"]], row, describe });
byId("export").onclick = exportCollection;
byId("clear-collection").onclick = () => enqueue(clearCollection);
