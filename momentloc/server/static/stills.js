// Still frames of videos. They are loaded a few at a time, and only once they come into sight.

import { element } from "./dom.js";
import { url } from "./server.js";

// A browser opens six connections to a server, and the video must always get one.
const MAX_LOADING_AT_ONCE = 2;

const waitingImages = new Set(); // In sight, and not yet asked for.
const visibilityObserver = new IntersectionObserver(queueVisibleImages);
let loadingCount = 0;

/** Make an image of a video's frame at some time. */
export function stillImage(video, seconds) {
  // Rounding down keeps the time inside the video.
  const roundedSeconds = Math.floor(100 * seconds) / 100;
  const image = element("img", "");
  image.alt = "";
  image.draggable = false;
  image.dataset.address = url("videos/still", { video, at: roundedSeconds.toFixed(2) });
  visibilityObserver.observe(image);
  return image;
}

// An image that scrolls out of sight gives up its turn, so that a long list's last ones do not wait for all the rest.
function queueVisibleImages(entries) {
  for (const entry of entries) {
    if (entry.isIntersecting) {
      waitingImages.add(entry.target);
    } else {
      waitingImages.delete(entry.target);
    }
  }
  loadWaitingImages();
}

function loadWaitingImages() {
  while (loadingCount < MAX_LOADING_AT_ONCE && waitingImages.size > 0) {
    const [image] = waitingImages;
    waitingImages.delete(image);
    visibilityObserver.unobserve(image);
    if (image.isConnected) {
      loadImage(image);
    }
  }
}

function loadImage(image) {
  function finish(event) {
    // The class is "load" or "error". The style sheet shows only images that have "load".
    image.classList.add(event.type);
    loadingCount -= 1;
    loadWaitingImages();
  }

  loadingCount += 1;
  image.onload = finish;
  image.onerror = finish;
  image.src = image.dataset.address;
}
