// Makes a long list of buttons cost one press of Tab. Inside it, the up and down arrows, Home and End move the focus.
// The left and right arrows are left to the player.

/** Let Tab stop at only one of a list's buttons: the one with the focus, or else the open one, or else the first. */
export function makeOneTabStop(list) {
  const chooseStop = () => chooseTabStop(list);
  new MutationObserver(chooseStop).observe(list, { childList: true, subtree: true, attributeFilter: ["aria-current"] });
  list.addEventListener("focusin", chooseStop);
  list.addEventListener("keydown", moveFocus);
}

function chooseTabStop(list) {
  const buttons = [...list.querySelectorAll("button")];
  const focused = buttons.find((button) => button === document.activeElement);
  const open = buttons.find((button) => button.ariaCurrent === "true");
  const stop = focused ?? open ?? buttons[0];
  for (const button of buttons) {
    button.tabIndex = button === stop ? 0 : -1;
  }
}

function moveFocus(event) {
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  const index = buttons.indexOf(event.target);
  const indexByKey = { ArrowUp: index - 1, ArrowDown: index + 1, Home: 0, End: buttons.length - 1 };
  const next = buttons[indexByKey[event.key]];
  if (next && !event.altKey && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    next.focus();
  }
}
