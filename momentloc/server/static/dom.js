// Building blocks. Text always goes in as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export function button(className, action, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button", onclick: action });
}

// Redrawing a list must not take the keyboard's place in it.
export function fill(list, items) {
  const focused = [...list.querySelectorAll("button")].indexOf(document.activeElement);
  list.replaceChildren(...items);
  const buttons = list.querySelectorAll("button");
  if (focused >= 0) buttons[Math.min(focused, buttons.length - 1)]?.focus({ preventScroll: true });
}

export const counted = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

export function clock(seconds, digits = 1) {
  const rounded = Number(seconds.toFixed(digits));
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? 3 + digits : 2, "0");
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const range = (start, end, digits = 1) => `${clock(start, digits)} – ${clock(end, digits)}`;

export const share = (seconds, [from, to]) => Math.min(Math.max((seconds - from) / (to - from), 0), 1);

export function place(node, [start, end], view) {
  node.style.left = `${100 * share(start, view)}%`;
  node.style.width = `${100 * (share(end, view) - share(start, view))}%`;
  return node;
}

export function bar(className, span, view) {
  return Object.assign(place(element("span", `bar ${className}`), span, view), { title: range(...span) });
}

export const iou = ([a, b], [c, d]) => Math.max(Math.min(b, d) - Math.max(a, c), 0) / (Math.max(b, d) - Math.min(a, c));

// The file's own name comes first, so that it is the folder that gets cut short.
export function videoName(video) {
  const cut = video.lastIndexOf("/") + 1;
  const node = element("span", "name", element("span", "", video.slice(cut)), element("span", "soft", video.slice(0, cut)));
  return Object.assign(node, { title: video });
}

let fading;

export function toast(text, { undoable = false, stays = false } = {}) {
  $("toast").firstElementChild.textContent = text;
  $("toast").className = stays ? "shown problem" : text ? "shown" : "";
  $("undo").hidden = !undoable;
  clearTimeout(fading);
  fading = setTimeout(() => toast(""), stays ? 20_000 : 8000);
}

export const complain = (error) => toast(error.message, { stays: true });
