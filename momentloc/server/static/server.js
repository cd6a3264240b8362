// Requests to the server. One that fails throws an Error whose message can be shown to the user.
// If the server refused, the error also has the `status` of its answer.

import { element } from "./dom.js";
import { whenReleased } from "./presses.js";
import { showToast } from "./toast.js";

const MAX_UPLOAD_BYTES = 20e6; // The server has the same limit.
const KEEP_DOWNLOAD_MS = 60_000; // How long the browser has to save a download before its memory is freed.
const SIGNED_OUT = "You are signed out. Reload the page to sign in again.";

// A route's path is relative to this, which is relative to this script, so that a proxy may put them under any prefix.
const API = new URL("../api/v1/", import.meta.url);

const downloadsUnderWay = new Set(); // Their addresses.

/** Return a route's address. `query` is an object, or a list of pairs if a key repeats. */
export function url(path, query = {}) {
  return `${API}${path}?${new URLSearchParams(query)}`;
}

/** Fetch, and return the response only if it is a success. */
export async function request(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("The server does not answer. Is `momentloc serve` still running?");
  }
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({}));
    const message = response.status === 401 ? SIGNED_OUT : refusal.error;
    const error = new Error(message ?? `The server answered ${response.status}.`);
    error.status = response.status;
    throw error;
  }
  return response;
}

/** Get a route's JSON. */
export async function get(path, query) {
  const response = await request(url(path, query));
  const answer = await response.json();
  await whenReleased();
  return answer;
}

/** Post a value as JSON, and return the answer's JSON. */
export async function post(path, value = {}) {
  const response = await request(url(path), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(value),
  });
  return response.json();
}

/** Post a file, and return the answer's JSON. */
export async function upload(path, file) {
  if (file.size > MAX_UPLOAD_BYTES) {
    throw new Error(`${file.name} is over ${MAX_UPLOAD_BYTES / 1e6} MB, the limit.`);
  }
  const address = url(path, { name: file.name });
  const response = await request(address, { method: "POST", body: file });
  return response.json();
}

/** Save a route's file, unless the same one is already on its way. */
export async function download(path, query) {
  const address = url(path, query);
  showToast("Preparing the download…", { stays: true });
  if (downloadsUnderWay.has(address)) {
    return;
  }
  downloadsUnderWay.add(address);
  try {
    await saveFile(address);
  } finally {
    downloadsUnderWay.delete(address);
  }
}

// The file is fetched first, because a plain link would show a refusal as a page of JSON.
async function saveFile(address) {
  const response = await request(address);
  const name = attachmentName(response);
  const contents = await response.blob();

  const link = element("a", "");
  link.download = name;
  link.href = URL.createObjectURL(contents);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_DOWNLOAD_MS);
  showToast(`Downloaded ${name}`);
}

function attachmentName(response) {
  const header = response.headers.get("Content-Disposition");
  // A name that is not ASCII comes percent-encoded, in a field of its own.
  const encoded = header.match(/filename\*=UTF-8''([^;]+)/);
  if (encoded) {
    return decodeURIComponent(encoded[1]);
  }
  const plain = header.match(/filename="?([^";]+)/);
  return plain[1];
}
