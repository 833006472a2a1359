// A single chosen photo, on which a box can be drawn around the object.

import { upload } from "./api.js";
import { byId, refuse, say } from "./dom.js";
import { followPointer, place } from "./drag.js";

const UNBOXED = "Drag a box around the object, to add this one photo to a known label.";
let shownFile = null;
let size = [0, 0];

// [x, y, width, height] in the upright photo, or null.
export let photoBox = null;

export function offerPhotoBox() {
  followPointer(byId("photo-stage"), {
    size: () => size,
    onDrag: (box) => place(byId("photo-box"), box ?? photoBox, size),
    onBox: choose,
    onClick: () => choose(null),
  });
}

export async function showPhoto(files) {
  const isPhoto = files.length === 1 && /^image\/|\.hei[cf]$/i.test(files[0].type + files[0].name);
  const file = isPhoto ? files[0] : null;
  if (file === shownFile) return;
  shownFile = file;
  byId("photo").hidden = true;
  choose(null);
  const photo = file && (await upload("photo", [file]).catch((error) => refuse("refusal", error.message)));
  if (!photo || file !== shownFile) return;
  size = photo.size;
  byId("photo-picture").src = photo.picture;
  byId("photo-stage").style.setProperty("--aspect", size[0] / size[1]);
  byId("photo").hidden = false;
}

function choose(box) {
  photoBox = box;
  place(byId("photo-box"), box, size);
  say("photo-words", box ? `The object is in ${box[2]} × ${box[3]} pixels at (${box[0]}, ${box[1]}).` : UNBOXED);
}
