// The teaching form, and the correction of a wrong answer.

import { ask, upload } from "./api.js";
import { shownLabel } from "./camera.js";
import { byId, confirmed, counted, say } from "./dom.js";
import { chosenSource } from "./fleet.js";
import { region } from "./region.js";

const form = byId("lesson");
const { label, task, condition, method, more, photos, path } = form.elements;
let limitMb = Infinity;

export function offerLessons() {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const background = event.submitter?.name === "background";
    form.inert = true;
    say("refusal", "");
    try {
      await teach(background);
      if (!background) label.value = "";
      photos.value = path.value = "";
    } catch (error) {
      say("refusal", error.message);
    }
    say("sending", "");
    form.inert = false;
    showOptions();
  };
  form.oninput = showOptions;
  byId("clear-options").onclick = () => {
    condition.value = method.value = photos.value = path.value = "";
    more.checked = false;
    showOptions();
  };
  byId("correct").onclick = offerCorrection;
  showOptions();
}

export function showChoices({ methods, upload_limit_mb }) {
  if (method.length === 1) method.append(...methods.map((each) => new Option(each)));
  limitMb = upload_limit_mb;
  say("limit", `Up to ${limitMb} MB. The upload is deleted as soon as it has been read.`);
}

function teach(background) {
  const lesson = {
    label: background ? "" : label.value,
    task: task.value,
    background,
    condition: condition.value,
    method: method.value,
    more_labels_follow: more.checked,
  };
  if (more.checked && !task.value) throw new Error("Name the task that the labels are to share.");
  const files = [...photos.files];
  if (!files.length) {
    const source = chosenSource();
    if (source === null && !path.value) throw new Error("There is no camera to teach from yet.");
    return ask("teach", { ...lesson, region, source: source ?? "", path: path.value });
  }
  if (path.value) throw new Error("Choose files or give a path, not both.");
  const mb = files.reduce((sum, file) => sum + file.size, 0) / 1e6;
  if (mb > limitMb) throw new Error(`That is ${Math.ceil(mb)} MB. An upload may hold at most ${limitMb} MB.`);
  say("sending", `Uploading ${counted(files.length, "file")}.`);
  return upload(lesson, files);
}

// Options apply even while they are folded away, so their heading lists them.
function showOptions() {
  const files = photos.files.length && counted(photos.files.length, "file");
  const chosen = [condition.value, method.value, more.checked && "more labels follow", files, path.value];
  say("chosen", chosen.filter(Boolean).join(" · "));
}

function offerCorrection() {
  const [wrong, source] = [shownLabel(), chosenSource()];
  const rename = wrong && {
    verb: "Rename",
    act: (new_label) => ask("rename", { label: wrong, new_label }),
  };
  const advice = `If “${wrong}” was this object all along, under a wrong name, choose Rename.`;
  confirmed(
    {
      question: wrong ? `This is not “${wrong}”. What is it?` : "What is this?",
      consequence: `Keep the object in view: Correct teaches what the camera sees. ${wrong && advice}`,
      verb: "Correct",
      typed: "",
      suggests: true,
      other: rename,
    },
    (right) => ask("correct", { label: right, region, source }),
  );
}
