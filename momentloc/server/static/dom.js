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

/** Replace a list's items. If one of its buttons had the keyboard's focus, the button now in that place gets it. */
export function fillList(list, items) {
  const oldButtons = [...list.querySelectorAll("button")];
  const focusedIndex = oldButtons.indexOf(document.activeElement);
  list.replaceChildren(...items);
  if (focusedIndex >= 0) {
    const newButtons = list.querySelectorAll("button");
    const index = Math.min(focusedIndex, newButtons.length - 1);
    newButtons[index]?.focus({ preventScroll: true });
  }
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
