// Helpers that find and build elements. Text always goes in as text nodes, so it is never read as markup.

/** Return the element with this id. */
export function byId(id) {
  return document.getElementById(id);
}

/** Make an element. Each child is a node or a string. */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** Make a button that calls `onClick` and submits no form. */
export function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.onclick = onClick;
  return node;
}

/**
 * Replace a list's items. If one of its buttons had the keyboard's focus, the new button with the same
 * `data-focus-key` gets it, or else the one that is now in its place.
 */
export function fillList(list, items) {
  const oldButtons = [...list.querySelectorAll("button")];
  const focusedIndex = oldButtons.indexOf(document.activeElement);
  list.replaceChildren(...items);
  if (focusedIndex < 0) {
    return;
  }
  const { focusKey } = oldButtons[focusedIndex].dataset;
  const newButtons = [...list.querySelectorAll("button")];
  const sameButton = newButtons.find((node) => focusKey && node.dataset.focusKey === focusKey);
  const buttonInPlace = newButtons[Math.min(focusedIndex, newButtons.length - 1)];
  (sameButton ?? buttonInPlace)?.focus({ preventScroll: true });
}

/** Make an element that shows a video's id. The file's name comes first, so that only its folder is cut short. */
export function videoName(video) {
  const nameStart = video.lastIndexOf("/") + 1;
  const name = element("span", "", video.slice(nameStart));
  const folder = element("span", "soft", video.slice(0, nameStart));
  const node = element("span", "name", name, folder);
  node.title = video;
  return node;
}
