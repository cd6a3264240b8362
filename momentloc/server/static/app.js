// The page's entry point. It loads every part of the page, and polls the server so that they keep up with the store.
// To see how the parts work together, start with address.js, and then open_moment.js.

import { connectAdaptButtons, showAdapting } from "./adapt.js";
import { notifyListeners } from "./address.js";
import { byId } from "./dom.js";
import { setLibrary } from "./find.js";
import { formatCount } from "./format.js";
import { get } from "./server.js";

// These modules connect their own controls as they load. Listeners run in that order too, and tabs.js must follow
// find.js, because a new query resets the scroll position that a change of tab then restores.
import "./search_form.js";
import "./saving.js";
import "./labels.js";
import "./collection.js";
import "./suggestions.js";
import "./results.js";
import "./tabs.js";
import "./keys.js";

const POLL_MS = 2000; // The pause between requests for the library's state.
const SCORER_NAMES = { "zero-shot": "standard search", adapted: "learnt from your labels" };

let knownVersion; // The library's version, once the server has answered.
let isServerReachable = true;

function describeLibrary(library) {
  // A run often has the same name as its model.
  const names = [...new Set([library.model, library.run])].map((name) => SCORER_NAMES[name] ?? name);
  const counts = Object.entries(library.kinds).map(([kind, count]) => formatCount(count, kind));
  const parts = [...names, ...counts, library.can_write ? "" : "read-only"];
  return parts.filter(Boolean).join(" · ");
}

async function refresh() {
  const about = byId("about");
  try {
    const library = await get("state");
    about.textContent = describeLibrary(library);
    document.body.classList.toggle("read-only", !library.can_write);
    byId("sign-out").hidden = !library.needs_token;
    setLibrary(library);
    showAdapting(library);

    const isFirstAnswer = !knownVersion;
    const isServerBack = !isServerReachable;
    if (isFirstAnswer) {
      notifyListeners();
    } else if (library.version !== knownVersion || isServerBack) {
      notifyListeners({ stale: true, retry: isServerBack });
    }
    knownVersion = library.version;
    isServerReachable = true;
  } catch (error) {
    isServerReachable = false;
    about.textContent = error.message;
  }
  about.classList.toggle("problem", !isServerReachable);
}

async function poll() {
  // In a hidden browser tab, the page asks only until it has been drawn once.
  if (!document.hidden || !knownVersion) {
    await refresh();
  }
  setTimeout(poll, POLL_MS);
}

connectAdaptButtons(refresh);
poll();
