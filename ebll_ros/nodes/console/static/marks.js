// What a person marks on the camera's picture: the object to teach, and the fixed region.

import { ask } from "./api.js";
import { byId, refuse, say } from "./dom.js";
import { followPointer, place } from "./drag.js";

const stage = byId("stage");
let key = null;
// What the next drag draws, if a button has asked for one: "box" or "region".
let tool = "";
let changed = () => {};

// The picture's [width, height].
export let size = [0, 0];
// [x, y, width, height] or null. This tab remembers one for each camera.
export let region = null;
// A `point`, a `box` or a `track`, or null.
export let aim = null;

export function offerMarks({ onClick, onRegion }) {
  changed = onRegion;
  followPointer(stage, {
    size: () => size,
    // A finger scrolls the page, unless it has asked to draw.
    mayDrag: (event) => event.pointerType === "mouse" || tool,
    onDrag: (box) => place(byId("dragged"), box, size),
    onBox: takeBox,
    onClick,
  });
  byId("draw-box").onclick = () => pick(tool === "box" ? "" : "box");
  byId("draw-region").onclick = () => (region ? chooseRegion(null) : pick(tool === "region" ? "" : "region"));
  byId("clear-aim").onclick = () => aimAt(null);
}

export function recallRegion(source) {
  key = `region ${source}`;
  const kept = JSON.parse(sessionStorage.getItem(key)) ?? { size: [0, 0], region: null };
  size = kept.size;
  chooseRegion(kept.region);
  aimAt(null);
}

// A mark means nothing on a picture of another size.
export function fitMarks(width, height) {
  if (width === size[0] && height === size[1]) return;
  size = [width, height];
  chooseRegion(null);
  aimAt(null);
}

export function aimAt(chosen) {
  const hadFocus = document.activeElement === byId("clear-aim");
  aim = chosen;
  place(byId("aim"), aim?.box ?? (aim?.point && [...aim.point, 0, 0]), size);
  byId("aim").classList.toggle("point", Boolean(aim?.point));
  byId("aimed").hidden = !aim;
  if (aim) say("aim-words", `The object ${whereabouts(aim)}. It will be followed.`);
  // On a phone, the keyboard would hide the mark.
  if (hadFocus || (aim && !matchMedia("(pointer: coarse)").matches)) byId("lesson").label.focus({ preventScroll: true });
}

function whereabouts({ point, box, track }) {
  if (point) return `at (${point.join(", ")})`;
  return box ? `in ${box[2]} × ${box[3]} pixels at (${box[0]}, ${box[1]})` : `in box #${track}`;
}

async function takeBox(box) {
  const kind = tool || "box";
  try {
    await ask("check_size", { box, kind });
  } catch (error) {
    return refuse("mark-refusal", error.message);
  }
  say("mark-refusal", "");
  pick("");
  if (kind === "region") chooseRegion(box);
  else aimAt({ box });
}

function pick(chosen) {
  tool = chosen;
  stage.classList.toggle("drawing", Boolean(tool));
  for (const each of ["box", "region"]) byId(`draw-${each}`).ariaPressed = tool === each;
}

function chooseRegion(box) {
  region = box;
  sessionStorage.setItem(key, JSON.stringify({ size, region }));
  say("draw-region", box ? "Clear region" : "Fixed region");
  for (const id of ["region", "answer"]) place(byId(id), box, size);
  byId("answer").hidden = false;
  changed();
}
