// The teaching form.

import { ask, upload } from "./api.js";
import { labelsInView } from "./camera.js";
import { confirmed, withSpelling } from "./dialog.js";
import { byId, counted, quoted, refuse, say } from "./dom.js";
import { chosenSource } from "./fleet.js";
import { aim, aimAt, region } from "./marks.js";
import { offerPhotoBox, photoBox, showPhoto } from "./photo.js";

const form = byId("lesson");
const { label, task, condition, method, more, photos, path, distinct } = form.elements;
let limitMb = Infinity;
let isSending = false;

export function offerTeaching() {
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isSending) return;
    // Neither inert nor disabled, which would take the focus away.
    form.ariaBusy = isSending = true;
    try {
      if (event.submitter?.name === "background") await offerBackground();
      else if (label.value && !distinct.checked) await withSpelling(label.value, (label, distinct) => teach({ label, distinct }));
      else await teach({ label: label.value });
    } catch (error) {
      refuse("refusal", error.message);
    }
    form.ariaBusy = isSending = false;
  };
  form.oninput = showOptions;
  byId("clear-options").onclick = () => {
    condition.value = method.value = photos.value = path.value = "";
    more.checked = distinct.checked = false;
    showOptions();
  };
  offerPhotoBox();
  showOptions();
}

export function showChoices({ methods, upload_limit_mb }) {
  if (method.length === 1) method.append(...methods.map((each) => new Option(each)));
  limitMb = upload_limit_mb;
  say("limit", `Up to ${limitMb} MB. The upload is deleted as soon as it has been read.`);
}

// It asks first if anything suggests that the scene is not empty, or that Teach was meant.
function offerBackground() {
  const files = photos.files.length ? `the ${counted(photos.files.length, "chosen file")}` : path.value && `“${path.value}”`;
  const seen = files ? [] : labelsInView();
  const doubts = [
    seen.length && `The camera sees ${quoted(seen)}. Take it away first, unless that is a mistake.`,
    !files && byId("no-answers").textContent && "No classifier can tell whether a taught object is in view.",
    !files && aim && "The object that you have marked would be part of the scenery.",
    files && `All that is in ${files} would be taught as scenery.`,
    label.value && `Nothing would be taught as “${label.value}”. For that, press Teach.`,
  ].filter(Boolean);
  const act = () => teach({ background: true });
  if (!doubts.length) return act();
  const consequence = "It will be taught to read as unknown.";
  confirmed({ question: "Is there no object in this scene?", consequence, heading: "", losses: doubts, verb: "Teach as empty" }, act);
}

async function teach(subject) {
  if (more.checked && !task.value) throw new Error("Name the task that the labels are to share.");
  const lesson = {
    task: task.value,
    condition: condition.value,
    method: method.value,
    more_labels_follow: more.checked,
    distinct: distinct.checked,
    ...subject,
  };
  const typed = label.value;
  if (photos.files.length) await fromFiles(lesson, [...photos.files]);
  else if (path.value) await ask("teach", { ...lesson, path: path.value });
  else await fromCamera(lesson);
  // The next name may have been typed meanwhile.
  if (!lesson.background && label.value === typed) label.value = "";
  photos.value = path.value = "";
  distinct.checked = false;
  showOptions();
}

async function fromCamera(lesson) {
  const source = chosenSource();
  if (source === null) throw new Error("There is no camera to teach from yet.");
  await ask("teach", { ...lesson, source, ...(aim && !lesson.background ? { aim } : { region }) });
  aimAt(null);
  // Whoever holds the object up needs the picture, which a phone's keyboard would hide.
  if (matchMedia("(pointer: coarse)").matches) document.activeElement.blur();
  byId("camera").scrollIntoView({ block: matchMedia("(max-width: 860px)").matches ? "start" : "nearest" });
}

async function fromFiles(lesson, files) {
  if (path.value) throw new Error("Choose files or give a path, not both.");
  const mb = files.reduce((sum, file) => sum + file.size, 0) / 1e6;
  if (mb > limitMb) throw new Error(`That is ${Math.ceil(mb)} MB. An upload may hold at most ${limitMb} MB.`);
  if (photoBox && !lesson.background) {
    await ask("check_size", { box: photoBox, kind: "box" });
    lesson.aim = { box: photoBox };
  }
  say("sending", `Uploading ${counted(files.length, "file")}.`);
  const query = new URLSearchParams({ lesson: JSON.stringify(lesson) });
  await upload(`upload?${query}`, files).finally(() => say("sending", ""));
}

// Options apply even while they are folded away, so their heading lists them.
function showOptions() {
  const files = photos.files.length && counted(photos.files.length, "file");
  const ticks = [more.checked && "more labels follow", distinct.checked && "like names are distinct"];
  say("chosen", [condition.value, method.value, ...ticks, files, path.value].filter(Boolean).join(" · "));
  showPhoto(photos.files);
}
