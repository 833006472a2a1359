// The live picture, its answer and boxes, and the region that a person drags on it.

import { ask, poll } from "./api.js";
import { byId, element, name, percent, text } from "./dom.js";
import { chosenSource } from "./fleet.js";

const LEAST_SIDE = 8;
const stage = byId("stage");
let size = [0, 0];
let anchor = null;

// [x, y, width, height] in the camera's pixels, or null.
export let region = null;

export function watchCamera() {
  stage.onpointerdown = (event) => {
    if (event.button) return;
    anchor = pixelAt(event);
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = (event) => anchor && draw(boxTo(event));
  stage.onpointerup = (event) => anchor && choose(boxTo(event));
  stage.onpointercancel = () => choose(region);
  byId("whole").onclick = () => choose(null);
  byId("source").addEventListener("change", () => {
    choose(null);
    showAbsence("Connecting.");
  });
  poll(100, look, (error) => showAbsence(error.message));
}

async function look() {
  const [asked, source] = [region, chosenSource()];
  if (source === null) throw new Error("Waiting for a robot.");
  const seen = await ask("look", { region, source });
  if (source !== chosenSource()) return;
  if (seen.width !== size[0] || seen.height !== size[1]) {
    size = [seen.width, seen.height];
    stage.style.setProperty("--aspect", seen.width / seen.height);
    choose(null);
  }
  byId("picture").src = seen.picture;
  stage.hidden = false;
  byId("boxes").replaceChildren(...seen.objects.map(boxOf));
  Object.assign(byId("cutouts"), { hidden: !seen.cutouts }, seen.cutouts && { src: seen.cutouts });
  if (byId("advice").textContent !== seen.advice) byId("advice").textContent = seen.advice;
  byId("no-picture").textContent = "";
  byId("looking").textContent = region
    ? `Answering and teaching ${region[2]} × ${region[3]} pixels at (${region[0]}, ${region[1]}).`
    : `${seen.topic}, ${size[0]} × ${size[1]}. Hold one object in the middle, or drag a region around it.`;
  // The result would mislead if the region has been moved since it was requested.
  showAnswer(asked === region ? seen.answer : null);
}

function boxOf({ label, score, box }) {
  const made = element("div", { className: "box" }, text("", name(label), ` ${percent(score)}`));
  ["left", "top", "width", "height"].forEach((edge, index) => {
    made.style[edge] = `${(100 * box[index]) / size[index % 2]}%`;
  });
  return made;
}

function showAnswer(answer) {
  const guesses = answer?.guesses.slice(0, 3) ?? [];
  byId("answer").textContent = answer ? answer.label || "unknown" : "";
  byId("camera").classList.toggle("known", Boolean(answer?.known));
  byId("guesses").replaceChildren(
    ...guesses.map(({ label, score }) =>
      element("li", {}, name(label), text("quiet", percent(score)), element("progress", { value: score })),
    ),
  );
}

function showAbsence(cause) {
  stage.hidden = true;
  byId("no-picture").textContent = cause;
  showAnswer(null);
}

function pixelAt({ clientX, clientY }) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  const shares = [(clientX - left) / width, (clientY - top) / height];
  return shares.map((share, axis) => Math.round(Math.min(Math.max(share, 0), 1) * size[axis]));
}

// Returns null for a click without a drag, which clears the region.
function boxTo(event) {
  const [[x0, y0], [x1, y1]] = [anchor, pixelAt(event)];
  const box = [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
  return Math.min(box[2], box[3]) >= LEAST_SIDE ? box : null;
}

function choose(box) {
  [region, anchor] = [box, null];
  byId("whole").hidden = !box;
  draw(box);
  showAnswer(null);
}

function draw(box) {
  byId("region").hidden = !box;
  ["--x", "--y", "--width", "--height"].forEach((edge, index) =>
    stage.style.setProperty(edge, box ? `${(100 * box[index]) / size[index % 2]}%` : "0%"),
  );
}
