// Counts and times as text for the user.

/** Write a count with its noun, as in "1 video" or "1,200 videos". */
export function formatCount(count, singular, plural = `${singular}s`) {
  const noun = count === 1 ? singular : plural;
  return `${count.toLocaleString("en")} ${noun}`;
}

/** Write a time as "2:03.4", or from an hour on as "1:02:03.4". */
export function formatTime(totalSeconds, decimals = 1) {
  // Rounding comes first, so that 59.99 becomes 1:00.0 and not 0:60.0.
  const rounded = Number(totalSeconds.toFixed(decimals));
  const hours = Math.floor(rounded / 3600);
  const minutes = Math.floor(rounded / 60) % 60;
  const seconds = rounded % 60;

  const secondsWidth = decimals > 0 ? "00.".length + decimals : "00".length;
  const paddedSeconds = seconds.toFixed(decimals).padStart(secondsWidth, "0");
  if (!hours) {
    return `${minutes}:${paddedSeconds}`;
  }
  const paddedMinutes = String(minutes).padStart(2, "0");
  return `${hours}:${paddedMinutes}:${paddedSeconds}`;
}

/** Write a span as "0:03.0 – 0:07.5". */
export function formatSpan([start, end], decimals = 1) {
  return `${formatTime(start, decimals)} – ${formatTime(end, decimals)}`;
}

/** Write several spans, separated by commas. */
export function formatSpans(spans) {
  return spans.map((span) => formatSpan(span)).join(", ");
}
