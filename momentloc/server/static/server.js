// Requests, downloads and stills.

import { element, toast } from "./dom.js";

const STILLS_AT_ONCE = 2; // a browser has six connections, and the video must get one

export const UNREACHABLE = "The server does not answer. Is `momentloc serve` still running?";

export const url = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;

export async function request(address, options) {
  const response = await fetch(address, options).catch(() => { throw new Error(UNREACHABLE); });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? `The server answered ${response.status}.`);
}

export const get = async (path, query) => (await request(url(path, query))).json();

export async function post(path, value = {}) {
  const json = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) };
  return (await request(path, { method: "POST", ...(value instanceof Blob ? { body: value } : json) })).json();
}

export const MAX_UPLOAD_BYTES = 20e6;

export function upload(path, file) {
  if (file.size > MAX_UPLOAD_BYTES) throw new Error(`${file.name} is over ${MAX_UPLOAD_BYTES / 1e6} MB, the limit.`);
  return post(url(path, { name: file.name }), file);
}

// Fetched first, so that a refusal is a message and not a page of JSON.
export async function download(path, query) {
  toast("Preparing the download…");
  const response = await request(url(path, query)), header = response.headers.get("Content-Disposition");
  const coded = header.match(/filename\*=UTF-8''([^;]+)/);
  const name = coded ? decodeURIComponent(coded[1]) : header.match(/filename="?([^";]+)/)[1];
  const link = Object.assign(element("a", ""), { download: name, href: URL.createObjectURL(await response.blob()) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  toast(`Downloaded ${name}`);
}

const waiting = [];
let loading = 0;

function loadNext() {
  while (loading < STILLS_AT_ONCE && waiting.length) {
    const image = waiting.shift();
    if (!image.isConnected) continue;
    loading++;
    image.onload = image.onerror = (event) => {
      image.classList.add(event.type);
      loading--;
      loadNext();
    };
    image.src = image.dataset.address;
  }
}

const onScreen = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    onScreen.unobserve(target);
    waiting.push(target);
  }
  loadNext();
});

export function still(video, seconds) {
  const image = Object.assign(element("img", ""), { alt: "", draggable: false });
  image.dataset.address = url("/still", { id: video, at: (Math.floor(100 * seconds) / 100).toFixed(2) });
  onScreen.observe(image);
  return image;
}
