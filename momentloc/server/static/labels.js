// The Labels and Collection tabs, the buttons that fill them, and undoing.

import { announce, go, here, onChange, openMoment } from "./address.js";
import { $, button, complain, counted, element, fill, range, toast, videoName } from "./dom.js";
import { download, get, post, upload } from "./server.js";
import { withMoment } from "./stage.js";

const PAGE = 50;
const lists = {
  labels: { kinds: ["accepted", "rejected"], top: PAGE, badge: "labelled", empty: "No labels yet. Accept or reject a hit, or mark a moment and type its sentence." },
  collection: { kinds: ["collected"], top: PAGE, badge: "collected", empty: "Nothing yet. Collect moments from any search, then export them together." },
};
const done = [];
let drawnTab;

async function record(change, text) {
  const result = await change, changed = result.added.length + result.deleted.length > 0;
  if (changed) done.push(result);
  toast(changed ? text(result) : "That is already there.", { undoable: changed });
  announce({ stale: true });
  return result;
}

export async function undo() {
  const last = done.at(-1);
  if (!last) return toast("Nothing to undo.");
  await post("/api/labels/change", { delete: last.added, restore: last.deleted });
  done.pop();
  toast("Undone.", { undoable: done.length > 0 });
  go({ editing: "" }, { replace: true });
  announce({ stale: true });
}

// `editing` names the label that was opened or last saved here, which a further save corrects.
function save(kind, text) {
  return withMoment(async (moment) => {
    const [id, was] = (here().editing ?? "").split(":"), replaces = id && (was === "collected") === (kind === "collected");
    const { added } = await record(post("/api/labels", { ...moment, kind, replacing: replaces ? id : null }), () => text);
    if (replaces && added.length && here().video === moment.video) go({ editing: `${added[0]}:${kind}`, text: moment.sentence }, { replace: true });
  });
}

function row(label) {
  // A label of several moments is only watched: saving one of them would lose the others.
  const editing = label.moments.length > 1 ? "" : `${label.id}:${label.kind}`;
  const open = button("open", () => openMoment(label.video, label.moments[0], { text: label.sentence, editing }),
    element("span", "", label.kind === "rejected" ? element("b", "tag", "rejected") : "", label.sentence || "(no sentence)"),
    element("span", "facts", videoName(label.video), label.moments.map((span) => range(...span)).join(", ")));
  open.ariaCurrent = String(Boolean(editing) && here().editing === editing);
  const remove = button("delete", () => record(post("/api/labels/change", { delete: [label.id] }), () => "Deleted.").catch(complain), "Delete");
  remove.ariaLabel = `Delete: ${label.sentence}`;
  return element("li", "", open, remove);
}

async function draw(name) {
  const list = lists[name], shown = here().tab === name, turn = list.turn = {};
  const { labels, count } = await get("/api/labels", [["top", shown ? list.top : 1], ...list.kinds.map((kind) => ["kind", kind])]);
  if (turn !== list.turn) return;
  $(list.badge).textContent = count || "";
  if (!shown) return;
  fill($(`${name}-rows`), labels.map(row));
  $(`${name}-note`).textContent = count ? "Open one to correct it." : list.empty;
  $(`more-${name}`).hidden = labels.length === count;
}

onChange(({ tab, editing }, { stale }) => {
  if (stale || drawnTab !== `${tab} ${editing}`) for (const name in lists) draw(name).catch(() => {});
  drawnTab = `${tab} ${editing}`;
});
for (const name in lists) {
  $(`more-${name}`).onclick = () => { lists[name].top += PAGE; draw(name).catch(complain); };
}
$("label-form").onsubmit = (event) => {
  event.preventDefault();
  (here().editing?.endsWith("collected") ? save("collected", "Saved.") : save("accepted", "Label saved."))();
};
$("reject").onclick = save("rejected", "Saved as not a match.");
$("collect").onclick = save("collected", "Collected.");
$("undo").onclick = () => undo().catch(complain);
$("export").onclick = () => download("/download/collection", { format: $("format").value }).catch(complain);
$("export-labels").onclick = () => download("/download/labels").catch(complain);
$("import").onclick = () => $("label-file").click();
$("label-file").onchange = async () => {
  try {
    await record(upload("/api/labels/import", $("label-file").files[0]), ({ added }) => `Imported ${counted(added.length, "label")}.`);
  } catch (error) {
    complain(error);
  }
  $("label-file").value = "";
};
