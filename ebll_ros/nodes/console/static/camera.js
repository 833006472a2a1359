// The live picture, with its answer and boxes.

import { ask, poll } from "./api.js";
import { byId, element, name, percent, say, text } from "./dom.js";
import { chosenSource } from "./fleet.js";
import { showMistakeChoices } from "./mistakes.js";
import { fitRegion, offerRegion, recallRegion, region, size } from "./region.js";

const stage = byId("stage");
let shownSource = null;
let hasPicture = false;
let label = "";

// The answer on the page, or "" if that is "unknown".
export const shownLabel = () => label;

export function watchCamera() {
  offerRegion(() => showAnswer(null));
  byId("source").addEventListener("change", followSource);
  poll(100, look, (error) => showAbsence(error.message));
}

function followSource() {
  if (shownSource === chosenSource()) return;
  [shownSource, hasPicture] = [chosenSource(), false];
  recallRegion(shownSource);
  showAbsence("Connecting.");
}

async function look() {
  followSource();
  // A remembered region may not fit this camera, which its first picture will show.
  const [asked, source] = [hasPicture ? region : null, shownSource];
  if (source === null) return say("no-picture", byId("source").hidden ? "Connecting." : "Waiting for a robot.");
  const seen = await ask("look", { region: asked, source });
  if (source !== shownSource) return;
  hasPicture = true;
  fitRegion(seen.width, seen.height);
  stage.style.setProperty("--aspect", seen.width / seen.height);
  byId("picture").src = seen.picture;
  stage.hidden = byId("correct").disabled = false;
  byId("boxes").replaceChildren(...seen.objects.map(boxOf));
  showMistakeChoices(seen.objects);
  Object.assign(byId("cutouts"), { hidden: !seen.cutouts }, seen.cutouts && { src: seen.cutouts });
  say("advice", seen.advice);
  say("no-picture", "");
  byId("looking").textContent = region
    ? `Answering and teaching ${region[2]} × ${region[3]} pixels at (${region[0]}, ${region[1]}).`
    : `${seen.topic}, ${size[0]} × ${size[1]}. Hold one object in the middle, or draw a region around it.`;
  // The result would mislead if the region has been moved since it was requested.
  showAnswer(asked === region ? seen.answer : null);
}

function boxOf({ id, label, score, box }) {
  const made = element("div", { className: "box" }, text("", `#${id} `, name(label), ` ${percent(score)}`));
  // A caption can be wider than its box, so it grows towards the middle of the picture.
  made.classList.toggle("right", 2 * box[0] + box[2] > size[0]);
  ["left", "top", "width", "height"].forEach((edge, index) => {
    made.style[edge] = `${(100 * box[index]) / size[index % 2]}%`;
  });
  return made;
}

function showAnswer(answer) {
  const guesses = answer?.guesses.slice(0, 3) ?? [];
  label = answer?.label ?? "";
  byId("answer").textContent = answer ? label || "unknown" : "";
  byId("familiarity").textContent = answer ? `This picture: ${answer.familiarity.toFixed(2)}` : "";
  byId("camera").classList.toggle("known", Boolean(answer?.known));
  byId("guesses").replaceChildren(
    ...guesses.map(({ label, score }) =>
      element("li", {}, name(label), text("quiet", percent(score)), element("progress", { value: score })),
    ),
  );
}

function showAbsence(cause) {
  stage.hidden = byId("correct").disabled = byId("cutouts").hidden = true;
  showMistakeChoices(null);
  say("no-picture", cause);
  say("looking", "");
  say("advice", "");
  showAnswer(null);
}
