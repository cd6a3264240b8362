// Building blocks. Text always goes in as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export function clock(seconds, digits = 1) {
  const rounded = Number(seconds.toFixed(digits));
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? 3 + digits : 2, "0");
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const range = (start, end) => `${clock(start)} – ${clock(end)}`;

export function bar(tag, className, [start, end], duration, label = "") {
  const node = element(tag, `bar ${className}`, label);
  node.style.left = `${(100 * start) / duration}%`;
  node.style.width = `${(100 * (Math.min(end, duration) - start)) / duration}%`;
  node.title = range(start, end);
  return node;
}

// Start runs down and end runs across, as in the 2D-TAN paper.
export function drawMap(canvas, why, onPick) {
  const margin = 84, side = canvas.width - margin - 12;
  const [from, to] = why.map_seconds;
  const scale = side / (to - from), cell = why.cell_seconds * scale;
  const style = getComputedStyle(canvas), colour = (name) => style.getPropertyValue(name);
  const corner = ([start, end]) => [
    margin + Math.max(Math.round((end - from) / why.cell_seconds) - 1, 0) * cell,
    margin + Math.round((start - from) / why.cell_seconds) * cell,
  ];
  const pen = canvas.getContext("2d");
  pen.reset();
  const best = why.map.reduce((a, b) => (b[2] > a[2] ? b : a));
  const size = why.map.length < 100 && cell < 14 ? 14 : cell > 10 ? cell - 2 : cell; // a few windows would be specks
  for (const row of why.map) {
    for (const [fill, alpha] of [["--wash", 1], ["--accent", row[2] / (best[2] || 1)]]) {
      pen.fillStyle = colour(fill);
      pen.globalAlpha = alpha;
      pen.fillRect(...corner(row), size, size);
    }
  }
  Object.assign(pen, { globalAlpha: 1, lineWidth: 4, strokeStyle: "#f59e0b", fillStyle: colour("--soft") });
  pen.strokeRect(...corner(best), size, size);
  pen.font = `24px ${style.fontFamily}`;
  for (const [share, align, baseline] of [[0, "left", "top"], [0.5, "center", "middle"], [1, "right", "bottom"]]) {
    const label = clock(from + share * (to - from), 0);
    Object.assign(pen, { textAlign: align, textBaseline: "bottom" });
    pen.fillText(label, margin + share * side, margin - 10);
    Object.assign(pen, { textAlign: "right", textBaseline: baseline });
    pen.fillText(label, margin - 10, margin + share * side, margin - 10);
  }
  Object.assign(pen, { textAlign: "center", textBaseline: "top" });
  pen.fillText("end →", margin + side / 2, 8);
  pen.fillText("start ↓", margin / 2, margin + side / 4);

  const nearest = (event) => {
    const zoom = canvas.width / canvas.clientWidth;
    const distance = (row) => {
      const [x, y] = corner(row);
      return Math.hypot(x + cell / 2 - event.offsetX * zoom, y + cell / 2 - event.offsetY * zoom);
    };
    return why.map.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  };
  canvas.onmousemove = (event) => {
    const [start, end, score] = nearest(event);
    canvas.title = `${range(start, end)}, score ${score.toFixed(3)}`;
  };
  canvas.onclick = (event) => onPick(...nearest(event));
}
