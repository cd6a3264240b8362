// Shows the tab that the address names, and keeps the window's title up to date.

import { navigate, onAddressChange } from "./address.js";
import { byId } from "./dom.js";

const TABS = ["find", "collection", "labels", "results"]; // Each is also the id of its section.
const DEFAULT_TAB = "find"; // The address leaves this one out.

const tabButtons = document.querySelectorAll("[data-tab]");
// The tabs share one scrolling box, so each one's position is remembered here.
const scrollTopByTab = {};
let visibleTab;

/** Return the section of the tab that is on show. */
export function visibleSection() {
  return byId(visibleTab);
}

function update(address) {
  document.title = address.sentence ? `${address.sentence} · momentloc` : "momentloc";
  const tab = TABS.includes(address.tab) ? address.tab : DEFAULT_TAB;
  if (tab !== visibleTab) {
    showTab(tab);
  }
}

function showTab(tab) {
  const scrollingBox = byId("lists");
  scrollTopByTab[visibleTab] = scrollingBox.scrollTop;
  visibleTab = tab;
  for (const name of TABS) {
    byId(name).hidden = name !== tab;
  }
  for (const tabButton of tabButtons) {
    tabButton.ariaCurrent = String(tabButton.dataset.tab === tab);
  }
  scrollingBox.scrollTop = scrollTopByTab[tab] ?? 0;
}

onAddressChange(update);
for (const tabButton of tabButtons) {
  const { tab } = tabButton.dataset;
  tabButton.onclick = () => navigate({ tab: tab === DEFAULT_TAB ? "" : tab });
}
