// The form at the top of the Find tab. It starts a search from a sentence, a change of filter or option, or a picture.

import {
  CONDITION_KEYS,
  EXAMPLE_KEYS,
  FILTER_KEYS,
  NO_MOMENT,
  OPTION_KEYS,
  cleared,
  currentAddress,
  navigate,
} from "./address.js";
import { byId } from "./dom.js";
import { startSearch } from "./find.js";
import { get, upload } from "./server.js";
import { showError } from "./toast.js";

const MAX_SENTENCE_CHARACTERS = 2000;
const FIELD_KEYS = [...CONDITION_KEYS, ...FILTER_KEYS, ...OPTION_KEYS];

const form = byId("ask");
const pictureInput = byId("picture");

function searchWithFilters(changes) {
  const fields = {};
  for (const name of FIELD_KEYS) {
    fields[name] = form.elements[name].value.trim();
  }

  // A new search closes the open moment, except for a row of the Results tab whose own sentence is searched again.
  const address = currentAddress();
  const openSentence = address.text ?? address.sentence;
  const keepsMoment = address.truth && changes.sentence && changes.sentence === openSentence;
  const momentChanges = keepsMoment ? {} : NO_MOMENT;
  startSearch({ ...momentChanges, top: "", ...fields, ...changes });
}

function searchBySentence() {
  const sentence = byId("sentence").value.trim();
  if (sentence.length > MAX_SENTENCE_CHARACTERS) {
    const length = sentence.length.toLocaleString("en");
    const limit = MAX_SENTENCE_CHARACTERS.toLocaleString("en");
    byId("message").textContent = `The sentence has ${length} characters; the limit is ${limit}.`;
    return;
  }
  // With no words, a search by example carries on, so that its filters can be changed.
  const hasWords = sentence || form.elements.said.value.trim() || form.elements.shown.value.trim();
  const exampleChanges = hasWords ? cleared(EXAMPLE_KEYS) : {};
  searchWithFilters({ sentence, ...exampleChanges });
}

function searchIfValid(event) {
  if (event.target.reportValidity()) {
    searchBySentence();
  }
}

// A date changes at each key. It is not valid until its year has four digits, and until then it is left alone.
function searchIfDateIsWhole(event) {
  const { name, value, validity } = event.target;
  if (validity.valid && value !== (currentAddress()[name] ?? "")) {
    searchBySentence();
  }
}

function clearFilters() {
  // A field may hold something that never reached the address, such as half a date.
  for (const name of FILTER_KEYS) {
    form.elements[name].value = "";
  }
  navigate(cleared([...FILTER_KEYS, "top"]));
}

function clearConditions() {
  for (const name of CONDITION_KEYS) {
    form.elements[name].value = "";
  }
  navigate(cleared([...CONDITION_KEYS, "top"]));
}

async function searchByPicture(file) {
  if (!file) {
    return;
  }
  try {
    const { image } = await upload("pictures", file);
    byId("sentence").value = "";
    searchWithFilters({ ...cleared([...EXAMPLE_KEYS, ...CONDITION_KEYS, "sentence", "tab"]), image });
  } catch (error) {
    showError(error);
  }
}

async function searchByChosenPicture() {
  await searchByPicture(pictureInput.files[0]);
  // Emptying the input lets the same file be chosen again.
  pictureInput.value = "";
}

function searchByDroppedPicture(event) {
  const [file] = event.dataTransfer.files;
  if (file) {
    event.preventDefault();
    searchByPicture(file);
  }
}

// Offers completions for what has been typed in the Video or the Folder filter.
async function suggestNames(event) {
  const input = event.target;
  const typed = input.value;
  const { videos } = await get("videos", { match: typed }).catch(() => ({ videos: [] }));
  if (input.value !== typed) {
    return;
  }
  const ids = videos.map((video) => video.id);
  const names = input.list.id === "videos" ? ids : ids.map(folderOf);
  const distinctNames = new Set(names.filter(Boolean));
  const options = [...distinctNames].map((name) => new Option(name));
  input.list.replaceChildren(...options);
}

function folderOf(video) {
  const lastSlash = video.lastIndexOf("/");
  return lastSlash < 0 ? "" : video.slice(0, lastSlash);
}

form.onsubmit = (event) => {
  event.preventDefault();
  searchBySentence();
};
for (const name of FIELD_KEYS) {
  const field = form.elements[name];
  if (field.type === "date") {
    field.onchange = searchIfDateIsWhole;
    // Emptying the last part of a date is no change, since half a date has no value either.
    field.onkeyup = searchIfDateIsWhole;
  } else {
    field.onchange = searchIfValid;
  }
}
for (const name of ["scope", "folder"]) {
  form.elements[name].oninput = suggestNames;
  form.elements[name].onfocus = suggestNames;
}
byId("clear-conditions").onclick = clearConditions;
byId("clear-filters").onclick = clearFilters;
byId("by-picture").onclick = () => pictureInput.click();
pictureInput.onchange = searchByChosenPicture;

// A browser allows a drop only where "dragover" is cancelled.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", searchByDroppedPicture);
