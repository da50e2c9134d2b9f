"use strict";
const byId = (id) => document.getElementById(id);

function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const isNumber = "value" in body.rows[0].cells[column].dataset;
    const before = heading.getAttribute("aria-sort");
    // Costs start with the largest, and names and the running order with the first.
    const descends = before ? before === "ascending" : isNumber && column > 0;
    const compare = (a, b) => isNumber
      ? a.dataset.value - b.dataset.value
      : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    body.append(...[...body.rows].sort((a, b) => (descends ? -1 : 1) * compare(a.cells[column], b.cells[column])));
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
  }));
}

function drawPose(canvas, persons, parents) {
  const pen = canvas.getContext("2d");
  const place = ([x, y]) => [(0.06 + 0.88 * x) * canvas.width, (0.94 - 0.88 * y) * canvas.height];
  pen.clearRect(0, 0, canvas.width, canvas.height);
  Object.assign(pen, { lineWidth: 6, lineCap: "round", strokeStyle: "#39465a", fillStyle: "#2b6cb0" });
  for (const joints of persons) {
    pen.beginPath();
    parents.forEach((parent, joint) => {
      pen.moveTo(...place(joints[joint]));
      pen.lineTo(...place(joints[parent < 0 ? joint : parent]));
    });
    pen.stroke();
    for (const joint of joints) {
      pen.beginPath();
      pen.arc(...place(joint), 8, 0, 2 * Math.PI);
      pen.fill();
    }
  }
}

function startPlayer({ poses, parents, span: [left, right] }) {
  const slider = byId("step");
  const width = (right - left) / poses.length;
  let playing;
  const show = () => {
    const step = Number(slider.value);
    drawPose(byId("skeleton"), poses[step], parents);
    byId("position").textContent = `${step + 1} / ${poses.length}`;
    Object.assign(byId("cursor").style, { left: `${100 * (left + step * width)}%`, width: `${100 * width}%` });
  };
  const setPlaying = (value) => {
    playing = value;
    byId("play").textContent = playing ? "Pause" : "Play";
  };
  slider.max = poses.length - 1;
  slider.addEventListener("input", () => { setPlaying(false); show(); });
  byId("play").addEventListener("click", () => setPlaying(!playing));
  setInterval(() => {
    if (playing) {
      slider.value = (Number(slider.value) + 1) % poses.length;
      show();
    }
  }, 3000 / poses.length);
  setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  show();
}

makeSortable(byId("layers"));
const player = JSON.parse(byId("player").textContent);
if (player.poses) startPlayer(player);
