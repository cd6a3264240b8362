// Makes each trim of the open moment a step that can be undone. A whole drag, or a key that is held down, is one step.

import { NO_MOMENT, addressPart, encodeSpan, encodeSpanList, navigate } from "./address.js";
import { formatSpan } from "./format.js";
import { currentMoment } from "./open_moment.js";
import { showToast } from "./toast.js";
import { enqueue, record } from "./undo.js";

const NO_SPAN = { start: "", end: "" };

let trimUnderWay = null; // The trim that the latest press of a key or the pointer has made.

/** Note that the open moment is about to be trimmed to `span`. */
export function recordTrim(span) {
  const moment = currentMoment();
  if (trimUnderWay?.opening === moment.opening) {
    trimUnderWay.after = span;
    return;
  }
  if (moment.span && encodeSpanList([moment.span]) === encodeSpanList([span])) {
    return;
  }
  const trim = {
    opening: moment.opening,
    address: { ...addressPart(Object.keys(NO_MOMENT)), text: moment.sentence || " " },
    before: moment.span,
    after: span,
  };
  trimUnderWay = trim;
  const what = trim.before ? `trimming ${formatSpan(trim.before)}` : "marking a moment";
  enqueue(() => record({ what, reverse: reversalOf(trim, "before") }), { isChange: false });
  // The toast's Undo would no longer take back what the toast says.
  showToast("");
}

function reversalOf(trim, side) {
  return () => {
    showSpan(trim, trim[side]);
    return reversalOf(trim, side === "before" ? "after" : "before");
  };
}

// If the user has gone on to another moment, the trimmed one is opened again.
function showSpan(trim, span) {
  const spanChanges = span ? encodeSpan(span) : NO_SPAN;
  if (currentMoment().opening === trim.opening) {
    navigate(spanChanges, { replace: true });
    return;
  }
  navigate({ ...NO_MOMENT, ...trim.address, ...spanChanges }, { opening: trim.opening.key });
}

function endTrim(event) {
  if (!event.repeat) {
    trimUnderWay = null;
  }
}

addEventListener("pointerdown", endTrim, { capture: true });
addEventListener("keydown", endTrim, { capture: true });
