// The strips above the hits that show the one video that is searched, and the picture that is searched for.

import { EXAMPLE_KEYS, cleared, navigate } from "./address.js";
import { byId } from "./dom.js";
import { url } from "./server.js";

const exampleImage = byId("example");

/** Say that the search is limited to this video. With none, say nothing. */
export function showScope(video) {
  byId("scope-chip").hidden = !video;
  byId("scope-name").textContent = video ?? "";
}

/** Show the uploaded picture, or the middle of the moment, that the address searches by. */
export function showExample(address) {
  const source = exampleSource(address);
  byId("example-chip").hidden = !source;
  if (source) {
    exampleImage.src = source;
  }
}

function exampleSource(address) {
  if (address.like) {
    const middleSeconds = (Number(address.like_start) + Number(address.like_end)) / 2;
    return url("videos/still", { video: address.like, at: middleSeconds });
  }
  return address.image ? url("pictures", { image: address.image }) : null;
}

// The button that was pressed disappears, so the focus needs somewhere to go.
function clear(keys) {
  navigate(cleared([...keys, "top"]));
  byId("sentence").focus();
}

byId("clear-scope").onclick = () => clear(["scope"]);
byId("clear-example").onclick = () => clear(EXAMPLE_KEYS);
