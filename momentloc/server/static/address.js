// The address is the page's state. Everything that changes the view goes through `go`.

export const FILTERS = ["scope", "folder", "since", "until", "min_seconds", "max_seconds", "per_video", "track"];
export const EXAMPLE = ["image", "like", "like_start", "like_end"];
export const NO_MOMENT = blank(["video", "start", "end", "text", "truth", "guess", "editing"]);

const listeners = [];

export const here = () => Object.fromEntries(new URLSearchParams(location.search));

export function blank(keys) {
  return Object.fromEntries(keys.map((key) => [key, ""]));
}

export function pick(keys) {
  return Object.fromEntries(Object.entries(here()).filter(([key]) => keys.includes(key)));
}

export const time = (seconds) => String(Number(seconds.toFixed(3)));

// `play` belongs to this one change, so that going back or reloading does not start the video.
export function go(changes, { replace = false, play = false } = {}) {
  const query = new URLSearchParams(Object.entries({ ...here(), ...changes }).filter(([, value]) => value !== ""));
  const address = `?${query}`, same = address === (location.search || "?");
  history[replace || same ? "replaceState" : "pushState"](null, "", address);
  announce({ play });
}

export function openMoment(video, [start, end], more = {}) {
  go({ ...NO_MOMENT, video, start: time(start), end: time(end), ...more }, { play: true });
}

export const onChange = (listener) => listeners.push(listener);

// `stale` says that the store has changed, so what was fetched must be fetched again.
export function announce(how = {}) {
  for (const listener of listeners) listener(here(), how);
}

addEventListener("popstate", () => announce());
