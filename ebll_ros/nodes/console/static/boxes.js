// The boxes on the camera's picture, and which of them a click means.

import { byId, element, name, percent, text } from "./dom.js";
import { place } from "./drag.js";
import { aim, size } from "./marks.js";

// A small box is hit from so far away, which a finger needs.
const TARGET_PX = 32;
const drawn = new Map();

// Each has a `track`, a `box`, and a `label`, which is "" for an unknown thing.
export let objects = [];

// Boxes are updated in place, so that one keeps the keyboard's focus.
export function showBoxes(found, onChoice) {
  objects = found;
  for (const [track, { root }] of drawn) {
    if (!found.some((each) => each.track === track)) {
      root.remove();
      drawn.delete(track);
    }
  }
  for (const object of found) {
    if (!drawn.has(object.track)) drawn.set(object.track, newBox());
    const { root, caption } = drawn.get(object.track);
    const words = object.label ? [name(object.label), text("", percent(object.score))] : [text("", "?")];
    caption.replaceChildren(text("", `#${object.track}`), ...words);
    root.onclick = () => onChoice(object);
    root.className = `box ${object.label ? "named" : "unknown"}`;
    root.classList.toggle("aimed", aim?.track === object.track);
    place(root, object.box, size);
  }
}

// The object whose caption is under the pointer, or else the smallest whose box is.
export function objectAt({ clientX, clientY }) {
  const isHit = (part, least) => {
    const { x, y, width, height } = part.getBoundingClientRect();
    const offsets = [clientX - x - width / 2, clientY - y - height / 2];
    return [width, height].every((side, axis) => Math.abs(offsets[axis]) <= Math.max(side, least) / 2);
  };
  const bySize = [...objects].sort((a, b) => a.box[2] * a.box[3] - b.box[2] * b.box[3]);
  const first = (part, least) => bySize.find(({ track }) => isHit(drawn.get(track)[part], least));
  return first("caption", 0) ?? first("frame", 0) ?? first("frame", TARGET_PX);
}

function newBox() {
  const [frame, caption] = [element("div", { className: "mark" }), element("button", { className: "caption" })];
  const root = element("div", {}, frame, caption);
  byId("boxes").append(root);
  return { root, frame, caption };
}
