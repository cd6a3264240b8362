// What the Labels and Collection tabs share: a list of stored labels that follows the store, and its rows.

import { currentAddress, onAddressChange, openMoment } from "./address.js";
import { hitFacts } from "./cards.js";
import { deleteLabel } from "./changes.js";
import { button, byId, element, fillList, videoName } from "./dom.js";
import { formatSpans } from "./format.js";
import { SLOTS, currentStanding } from "./open_moment.js";
import { get } from "./server.js";
import { enqueue, onQueueChange } from "./undo.js";

const PAGE_SIZE = 50; // How many rows are shown at first, and how many "Show more" adds.

/**
 * Keep a tab's list, and the count on its button, up to date.
 * @param {object} list
 * @param {string} list.tab
 * @param {string} list.badgeId
 * @param {Function} list.query Takes the address, and returns the parameters of `/api/v1/labels` as pairs.
 * @param {Function} list.row Takes a label, its index and the route's answer, and returns a list item.
 * @param {Function} list.describe Takes the route's answer, and fills in the rest of the tab.
 */
export function followLabels({ tab, badgeId, query, row, describe }) {
  const rows = byId(`${tab}-rows`);
  let rowLimit = PAGE_SIZE;
  let requestCount = 0;
  let requestedKey;

  async function update(address, { stale } = {}) {
    // A hidden list needs only the count.
    const isVisible = address.tab === tab;
    const parameters = [["top", isVisible ? rowLimit : 1], ...query(address)];
    const key = JSON.stringify(parameters);
    if (key === requestedKey && !stale) {
      return;
    }
    requestedKey = key;
    requestCount += 1;
    const requestNumber = requestCount;

    rows.ariaBusy = "true";
    // If the server is down, the header already says so.
    const answer = await get("labels", parameters).catch(() => null);
    if (!answer || requestNumber !== requestCount) {
      return;
    }
    byId(badgeId).textContent = answer.total || "";
    if (isVisible) {
      const items = answer.labels.map((label, index) => row(label, index, answer));
      fillList(rows, items);
      markOpenRow();
      byId(`more-${tab}`).hidden = answer.labels.length === answer.count;
      describe(answer);
    }
    rows.ariaBusy = "false";
  }

  function markOpenRow() {
    const openIds = SLOTS.map((slot) => currentStanding(slot)?.label?.id);
    for (const openButton of rows.querySelectorAll(".open")) {
      openButton.ariaCurrent = String(openIds.includes(Number(openButton.dataset.id)));
    }
  }

  function showMoreRows() {
    rowLimit += PAGE_SIZE;
    update(currentAddress());
  }

  onAddressChange(update);
  onAddressChange(markOpenRow);
  onQueueChange(markOpenRow);
  byId(`more-${tab}`).onclick = showMoreRows;
}

/** Say which words a label's hit was found by, or return "" if it was found by its pictures. */
export function describeLine(hit) {
  if (!hit?.line) {
    return "";
  }
  return `${hit.track === "text" ? "shown" : "said"}: “${hit.line}”`;
}

/** Make a label's row. `tag` goes before its sentence, `fact` after its times, and `buttons` before Delete. */
export function labelRow(label, { tag = "", fact = "", buttons = [] }) {
  const title = element("span", "", label.sentence || "(no sentence)");
  if (tag) {
    title.prepend(element("b", "tag", tag));
  }
  const timesAndFact = [label.video_kind === "photo" ? "photo" : formatSpans(label.moments), fact].filter(Boolean).join(" · ");
  const facts = element("span", "facts", videoName(label.video), timesAndFact);

  const changes = { text: label.sentence || " ", editing: `${label.id}:${label.kind}`, ...hitFacts(label.hit ?? {}) };
  const openButton = button("open", () => openMoment(label.video, label.moments[0], changes), title, facts);
  openButton.dataset.id = label.id;
  return element("li", "", openButton, ...buttons, deleteButton(label));
}

// The next row slides under the pointer and takes the focus, so neither a double click nor a held key may count twice.
function deleteButton(label) {
  function deleteOnce(click) {
    if (click.detail <= 1 && node.ariaDisabled !== "true") {
      node.ariaDisabled = "true";
      enqueue(() => deleteLabel(label));
    }
  }

  const node = button("delete writes", deleteOnce, "Delete");
  node.ariaLabel = `Delete: ${label.sentence}`;
  node.onkeydown = (event) => {
    if (event.repeat && event.key === "Enter") {
      event.preventDefault();
    }
  };
  return node;
}
