// The controls under the sentence, and which of them apply to this library and this search.

import { addressPart } from "./address.js";
import { byId } from "./dom.js";

const DEFAULT_PERCENT = 50; // The server's least confidence, which the field shows as its placeholder.

/** Show the controls that apply. Hits for a picture, and those of some stores, have no confidence to choose by. */
export function showOptions(address, library) {
  const canFindAll = hasConfidence(address, library);
  showControl("show", canFindAll);
  showControl("least-confidence", canFindAll && address.all === "1");
}

/** Offer only the kinds of file, the tracks and the conditions that the library has. */
export function showChoices(library) {
  offerOnly("kind", Object.keys(library.kinds));
  offerOnly("track", library.tracks);
  byId("conditions").hidden = !library.has_confidence;
  byId("said-condition").hidden = !library.tracks.includes("speech");
  byId("shown-condition").hidden = !library.tracks.includes("text");
}

/** Return the least confidence in percent if every match is wanted and can be found, and otherwise null. */
export function leastPercent(address, library) {
  if (address.all !== "1" || !hasConfidence(address, library)) {
    return null;
  }
  return Number(address.min_percent ?? DEFAULT_PERCENT);
}

/** Return the parameters of `/api/v1/search` that the controls stand for. */
export function optionParameters(address, library) {
  const parameters = addressPart(["seconds"]);
  const percent = leastPercent(address, library);
  if (percent !== null) {
    parameters.all = 1;
    parameters.min_confidence = percent / 100;
  }
  return parameters;
}

function offerOnly(labelId, values) {
  const label = byId(labelId);
  label.hidden = values.length < 2;
  for (const option of label.control.options) {
    option.hidden = option.value !== "" && !values.includes(option.value);
  }
}

function hasConfidence(address, library) {
  return Boolean(library.has_confidence) && !address.image && !address.like;
}

// A hidden field is also disabled, or a bad value in it would stop the form with no sign of why.
function showControl(labelId, isShown) {
  const label = byId(labelId);
  label.hidden = !isShown;
  label.control.disabled = !isShown;
}
