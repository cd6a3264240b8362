// A click is lost if its button is redrawn between the press and the release. So answers, which lead to redrawing,
// wait while a button of a list is held down.

const LONGEST_WAIT_MS = 5000; // A release outside the window may never be reported.

let release = () => {};
let released = Promise.resolve();

/** Return a promise that is kept once no button of a list is held down. */
export function whenReleased() {
  return released;
}

function notePress(event) {
  if (event.target.closest("#lists button")) {
    released = new Promise((resolve) => {
      release = resolve;
      setTimeout(resolve, LONGEST_WAIT_MS);
    });
  }
}

// The timeout lets the click, which follows the release, come first.
function noteRelease() {
  setTimeout(release);
}

addEventListener("pointerdown", notePress, { capture: true });
addEventListener("pointerup", noteRelease, { capture: true });
addEventListener("pointercancel", noteRelease, { capture: true });
