// Measuring and drawing spans. A span is `[start, end]` in seconds, and a view is the span that a timeline shows.

import { element } from "./dom.js";
import { formatSpan } from "./format.js";

/** Return the intersection over union of two spans. */
export function iou([firstStart, firstEnd], [secondStart, secondEnd]) {
  const overlap = Math.min(firstEnd, secondEnd) - Math.max(firstStart, secondStart);
  const extent = Math.max(firstEnd, secondEnd) - Math.min(firstStart, secondStart);
  return Math.max(overlap, 0) / extent;
}

/** Return how far a value lies along a range, held between 0 and 1. */
export function fractionAlong(value, [from, to]) {
  const fraction = (value - from) / (to - from);
  return Math.min(Math.max(fraction, 0), 1);
}

/** Put an element's left edge at a time, in a parent whose width stands for `view`. */
export function placeAt(node, seconds, view) {
  node.style.left = `${100 * fractionAlong(seconds, view)}%`;
}

/** Stretch an element over a span, in a parent whose width stands for `view`. */
export function placeOver(node, [start, end], view) {
  const widthFraction = fractionAlong(end, view) - fractionAlong(start, view);
  placeAt(node, start, view);
  node.style.width = `${100 * widthFraction}%`;
}

/** Make a bar that marks a span, in a lane whose width stands for `view`. */
export function spanBar(className, span, view) {
  const bar = element("span", `bar ${className}`);
  bar.title = formatSpan(span);
  placeOver(bar, span, view);
  return bar;
}
