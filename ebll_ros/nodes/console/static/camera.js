// The live picture, with its answer and boxes.

import { glance, poll } from "./api.js";
import { objectAt, objects, showBoxes } from "./boxes.js";
import { offerCorrection } from "./corrections.js";
import { byId, element, name, percent, refuse, say, text } from "./dom.js";
import { chosenSource } from "./fleet.js";
import { aim, aimAt, fitMarks, offerMarks, recallRegion, region, size } from "./marks.js";

// A name that flickers counts as in view for so long.
const IN_VIEW_MS = 2000;
const stage = byId("stage");
const lastSeen = new Map();
let shownSource = null;
let hasPicture = false;
let showsUnknown = false;
let label = "";

// The taught objects in the picture, or in its region.
export const labelsInView = () => [...lastSeen].filter(([, at]) => performance.now() - at < IN_VIEW_MS).map(([each]) => each);

export function watchCamera() {
  offerMarks({
    onRegion: () => showAnswer(null),
    onClick: (point, event) => {
      const object = objectAt(event);
      if (object) choose(object);
      else aimAt({ point });
    },
  });
  byId("source").addEventListener("change", followSource);
  byId("correct").onclick = correctAnswer;
  byId("unknown").onclick = () => (byId("unknown").ariaPressed = showsUnknown = !showsUnknown);
  poll(100, look, (error) => showAbsence(error.message));
}

function choose({ track, label }) {
  if (label) offerCorrection({ track }, label);
  else aimAt({ track });
}

function correctAnswer() {
  const named = objects.filter((each) => each.label);
  if (aim) offerCorrection(aim, "");
  else if (region) offerCorrection({ box: region }, label);
  else if (named.length > 1) refuse("mark-refusal", "Click the box that is wrong.");
  else if (named.length) choose(named[0]);
  else offerCorrection(null, label);
}

function followSource() {
  if (shownSource === chosenSource()) return;
  [shownSource, hasPicture] = [chosenSource(), false];
  recallRegion(shownSource);
  lastSeen.clear();
  showAbsence("Connecting.");
}

async function look() {
  followSource();
  // A remembered region may not fit this camera, which its first picture will show.
  const [asked, source] = [hasPicture ? region : null, shownSource];
  if (source === null) return say("no-picture", byId("source").hidden ? "Connecting." : "Waiting for a robot.");
  const seen = await glance("look", { region: asked, source, unknown: showsUnknown });
  if (source !== shownSource) return;
  hasPicture = true;
  fitMarks(seen.width, seen.height);
  stage.style.setProperty("--aspect", seen.width / seen.height);
  byId("picture").src = seen.picture;
  showPresence(true);
  showBoxes(seen.objects, choose);
  say("no-picture", "");
  say(
    "looking",
    region
      ? `Answering and teaching ${region[2]} × ${region[3]} pixels at (${region[0]}, ${region[1]}).`
      : "Click an object or draw a box to teach it. Click a wrong box to correct it.",
  );
  say("topic", `${seen.topic}, ${size[0]} × ${size[1]}`);
  // The result would mislead if the region has been moved since it was requested.
  showAnswer(asked === region ? seen.answer : null);
  for (const each of [label, ...seen.objects.filter(isInRegion).map((each) => each.label)]) {
    if (each) lastSeen.set(each, performance.now());
  }
}

function isInRegion({ box }) {
  return !region || [0, 1].every((axis) => box[axis] < region[axis] + region[axis + 2] && region[axis] < box[axis] + box[axis + 2]);
}

function showAnswer(answer) {
  const guesses = answer?.guesses.slice(0, 3) ?? [];
  label = answer?.label ?? "";
  byId("answer").textContent = answer ? label || "unknown" : "";
  byId("familiarity").textContent = answer ? `This picture: ${answer.familiarity.toFixed(2)}` : "";
  document.body.classList.toggle("known", Boolean(answer?.known));
  byId("guesses").replaceChildren(
    ...guesses.map(({ label, score }) =>
      element("li", {}, name(label), text("quiet", percent(score)), element("progress", { value: score })),
    ),
  );
}

function showPresence(isPresent) {
  stage.hidden = !isPresent;
  for (const id of ["correct", "reject", "keep"]) byId(id).disabled = !isPresent;
}

function showAbsence(cause) {
  showPresence(false);
  showBoxes([]);
  say("no-picture", cause);
  say("looking", "");
  say("topic", "");
  showAnswer(null);
}
