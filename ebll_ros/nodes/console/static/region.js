// The region that a person drags on the picture. This tab remembers one for each camera.

import { byId } from "./dom.js";

const LEAST_SIDE = 8;
const stage = byId("stage");
let key = null;
let anchor = null;
let changed = () => {};

// The picture's [width, height], and [x, y, width, height] in its pixels or null.
export let size = [0, 0];
export let region = null;

export function offerRegion(onChange) {
  changed = onChange;
  stage.onpointerdown = (event) => {
    // A finger scrolls the page, unless it has asked to draw.
    if (event.button || (event.pointerType !== "mouse" && !stage.classList.contains("drawing"))) return;
    anchor = pixelAt(event);
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = (event) => anchor && draw(boxTo(event));
  stage.onpointerup = (event) => anchor && choose(boxTo(event));
  stage.onpointercancel = () => anchor && choose(region);
  byId("whole").onclick = () => choose(null);
  byId("draw").onclick = () => letFingersDraw(!stage.classList.contains("drawing"));
}

export function recallRegion(source) {
  key = `region ${source}`;
  const kept = JSON.parse(sessionStorage.getItem(key)) ?? { size: [0, 0], region: null };
  size = kept.size;
  choose(kept.region);
}

// A region means nothing on a picture of another size.
export function fitRegion(width, height) {
  if (width === size[0] && height === size[1]) return;
  size = [width, height];
  choose(null);
}

function letFingersDraw(may) {
  stage.classList.toggle("drawing", may);
  byId("draw").ariaPressed = may;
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
  sessionStorage.setItem(key, JSON.stringify({ size, region }));
  byId("whole").hidden = !box;
  byId("draw").hidden = Boolean(box);
  letFingersDraw(false);
  draw(box);
  changed();
}

function draw(box) {
  byId("region").hidden = !box;
  ["--x", "--y", "--width", "--height"].forEach((edge, index) =>
    stage.style.setProperty(edge, box ? `${(100 * box[index]) / size[index % 2]}%` : "0%"),
  );
}
