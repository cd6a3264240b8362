// How the model read the sentence, and how it scored each start and end.

import { $, clock, element, range } from "./dom.js";

export function showWhy(why, onPick) {
  $("why").hidden = !why;
  if (!why) return;
  const heaviest = Math.max(...why.words.map((word) => word.weight ?? 0));
  $("words").replaceChildren(...why.words.map((word) => {
    const node = element("span", word.known ? "" : "unknown", word.token);
    node.style.setProperty("--weight", heaviest ? word.weight / heaviest : 0);
    node.title = !word.known ? "unknown word" : heaviest ? `attention ${(word.weight ?? 0).toFixed(2)}` : "";
    return node;
  }));
  $("map-note").textContent = `The outlined cell won in this video: ${range(...why.best)}. Each cell is a candidate near it, `
    + `stronger for a higher score. ${heaviest ? "Stronger words had more attention there." : ""}`;
  drawMap($("map"), why, onPick);
}

// Start runs down and end runs across, as in the 2D-TAN paper.
function drawMap(canvas, why, onPick) {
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
  const most = Math.max(...why.map.map((row) => row[2]));
  const size = why.map.length < 100 && cell < 14 ? 14 : cell > 10 ? cell - 2 : cell; // a few windows would be specks
  for (const row of why.map) {
    for (const [fill, alpha] of [["--wash", 1], ["--accent", row[2] / (most || 1)]]) {
      pen.fillStyle = colour(fill);
      pen.globalAlpha = alpha;
      pen.fillRect(...corner(row), size, size);
    }
  }
  Object.assign(pen, { globalAlpha: 1, lineWidth: 4, strokeStyle: "#d97706", fillStyle: colour("--soft") });
  pen.strokeRect(...corner(why.best), size, size);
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
  canvas.onclick = (event) => onPick(nearest(event).slice(0, 2));
}
