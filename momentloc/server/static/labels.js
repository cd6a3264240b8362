// The Labels and Collection tabs, the buttons that add to them, and Undo.

import { currentAddress, navigate, notifyListeners, onAddressChange, openMoment } from "./address.js";
import { button, byId, element, fillList, videoName } from "./dom.js";
import { formatCount, formatSpans } from "./format.js";
import { download, get, post, upload } from "./server.js";
import { withOpenMoment } from "./stage.js";
import { showError, showToast } from "./toast.js";

const PAGE_SIZE = 50; // How many rows are shown at first, and how many "Show more" adds.

// The two tabs show the same sort of list, for different kinds of label.
const lists = [
  {
    tab: "labels",
    kinds: ["accepted", "rejected"],
    badgeId: "labelled",
    emptyNote: "No labels yet. Accept or reject a hit, or mark a moment and type its sentence.",
    rowLimit: PAGE_SIZE,
    requestCount: 0,
  },
  {
    tab: "collection",
    kinds: ["collected"],
    badgeId: "collected",
    emptyNote: "Nothing yet. Collect moments from any search, then export them together.",
    rowLimit: PAGE_SIZE,
    requestCount: 0,
  },
];

// Each change is what the server answered: `{ added, deleted }`, two lists of label ids.
const undoStack = [];

// The tab and the open label for which the lists were last drawn.
let drawnKey;

// Changing labels

/** Reverse the latest change to the labels that was made on this page. */
export async function undo() {
  const change = undoStack.at(-1);
  if (!change) {
    showToast("Nothing to undo.");
    return;
  }
  try {
    await post("/api/labels/change", { delete: change.added, restore: change.deleted });
    undoStack.pop();
    showToast("Undone.", { undoable: undoStack.length > 0 });
    navigate({ editing: "" }, { replace: true });
    notifyListeners({ stale: true });
  } catch (error) {
    showError(error);
  }
}

function recordChange(change, message) {
  if (change.added.length > 0 || change.deleted.length > 0) {
    undoStack.push(change);
    showToast(message, { undoable: true });
  } else {
    showToast("That is already there.");
  }
  notifyListeners({ stale: true });
}

// If the open moment is a label, saving corrects that label. But a label and a collected moment never replace each
// other, so that one moment can be both.
function idToReplace(kind) {
  const editing = currentAddress().editing ?? "";
  const [id, openKind] = editing.split(":");
  const wasCollected = openKind === "collected";
  const isCollected = kind === "collected";
  return id && wasCollected === isCollected ? id : null;
}

function saveOpenMoment(kind, message) {
  withOpenMoment(async (moment) => {
    const replacing = idToReplace(kind);
    const change = await post("/api/labels", { ...moment, kind, replacing });
    recordChange(change, message);

    // The corrected label has a new id, which the next save must replace in turn.
    if (replacing && change.added.length > 0 && currentAddress().video === moment.video) {
      const [newId] = change.added;
      navigate({ editing: `${newId}:${kind}`, text: moment.sentence }, { replace: true });
    }
  });
}

function submitLabelForm(event) {
  event.preventDefault();
  if (currentAddress().editing?.endsWith("collected")) {
    saveOpenMoment("collected", "Saved.");
  } else {
    saveOpenMoment("accepted", "Label saved.");
  }
}

async function deleteLabel(label) {
  try {
    const change = await post("/api/labels/change", { delete: [label.id] });
    recordChange(change, "Deleted.");
  } catch (error) {
    showError(error);
  }
}

async function importChosenFile() {
  const input = byId("label-file");
  try {
    const change = await upload("/api/labels/import", input.files[0]);
    recordChange(change, `Imported ${formatCount(change.added.length, "label")}.`);
  } catch (error) {
    showError(error);
  }
  // Emptying the input lets the same file be chosen again.
  input.value = "";
}

function exportCollection() {
  const format = byId("format").value;
  download("/download/collection", { format }).catch(showError);
}

// Showing the lists

function labelRow(label) {
  const title = element("span", "", label.sentence || "(no sentence)");
  if (label.kind === "rejected") {
    title.prepend(element("b", "tag", "rejected"));
  }
  const facts = element("span", "facts", videoName(label.video), formatSpans(label.moments));

  // A label of several moments cannot be edited, because saving one of them would lose the others.
  const isEditable = label.moments.length <= 1;
  const editing = isEditable ? `${label.id}:${label.kind}` : "";
  const open = () => openMoment(label.video, label.moments[0], { text: label.sentence, editing });
  const openButton = button("open", open, title, facts);
  openButton.ariaCurrent = String(isEditable && currentAddress().editing === editing);

  const deleteButton = button("delete", () => deleteLabel(label), "Delete");
  deleteButton.ariaLabel = `Delete: ${label.sentence}`;
  return element("li", "", openButton, deleteButton);
}

async function drawList(list) {
  list.requestCount += 1;
  const requestNumber = list.requestCount;

  // A hidden list needs only the count, for the badge on its tab.
  const isVisible = currentAddress().tab === list.tab;
  const top = isVisible ? list.rowLimit : 1;
  const kindParameters = list.kinds.map((kind) => ["kind", kind]);
  const { labels, count } = await get("/api/labels", [["top", top], ...kindParameters]);
  if (requestNumber !== list.requestCount) {
    return;
  }

  byId(list.badgeId).textContent = count || "";
  if (isVisible) {
    fillList(byId(`${list.tab}-rows`), labels.map(labelRow));
    byId(`${list.tab}-note`).textContent = count > 0 ? "Open one to correct it." : list.emptyNote;
    byId(`more-${list.tab}`).hidden = labels.length === count;
  }
}

function showMoreRows(list) {
  list.rowLimit += PAGE_SIZE;
  drawList(list).catch(showError);
}

function update(address, { stale }) {
  const key = `${address.tab} ${address.editing}`;
  if (key === drawnKey && !stale) {
    return;
  }
  drawnKey = key;
  for (const list of lists) {
    // If the server is down, the header already says so.
    drawList(list).catch(() => {});
  }
}

onAddressChange(update);
for (const list of lists) {
  byId(`more-${list.tab}`).onclick = () => showMoreRows(list);
}
byId("label-form").onsubmit = submitLabelForm;
byId("reject").onclick = () => saveOpenMoment("rejected", "Saved as not a match.");
byId("collect").onclick = () => saveOpenMoment("collected", "Collected.");
byId("undo").onclick = undo;
byId("export").onclick = exportCollection;
byId("export-labels").onclick = () => download("/download/labels").catch(showError);
byId("import").onclick = () => byId("label-file").click();
byId("label-file").onchange = importChosenFile;
