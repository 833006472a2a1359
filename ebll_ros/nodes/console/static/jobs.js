// A card for each lesson, and the pause that holds all training back.

import { ask } from "./api.js";
import { button, byId, element, name, percent, say, text } from "./dom.js";
import { offerForget, offerRename } from "./lists.js";

const STATES = {
  COLLECTING: (job) => `collecting: ${job.frames_kept} of ${job.frames_wanted || "all"} frames`,
  CHECKING: () => "checking",
  OPEN: () => "waiting for more labels",
  QUEUED: () => "waiting to train",
  TRAINING: (job) => `${job.stage || "starting"}: ${percent(job.progress)}`,
  PAUSED: () => "paused",
  INTERRUPTED: () => "interrupted",
  SUCCEEDED: () => "done",
  FAILED: () => "failed",
  CANCELLED: () => "cancelled",
};
const cards = new Map();

export function offerPause() {
  byId("pause").onclick = () => attempt("pause");
  byId("resume").onclick = byId("notice-resume").onclick = () => attempt("resume");
}

export function showPause(paused) {
  byId("pause").hidden = paused;
  byId("resume").hidden = byId("paused").hidden = !paused;
}

export function showJobs(jobs) {
  for (const [id, card] of cards) {
    if (!jobs.some((job) => job.job_id === id)) {
      card.root.remove();
      cards.delete(id);
    }
  }
  for (const job of jobs) {
    if (!cards.has(job.job_id)) cards.set(job.job_id, newCard(job));
    update(cards.get(job.job_id), job);
  }
  // Whoever holds the object up looks at the picture, and on a phone the cards are out of sight.
  const collecting = jobs.findLast((job) => job.state === "COLLECTING" && job.frames_wanted);
  say("collecting", collecting ? `${collecting.label || collecting.task}: ${collecting.frames_kept} of ${collecting.frames_wanted}` : "");
}

function attempt(request, values) {
  say("job-refusal", "");
  ask(request, values).catch((error) => say("job-refusal", error.message));
}

// Cards are updated in place, since replacing a button during a click would lose the click.
function newCard({ job_id, task }) {
  const card = {
    title: name(""),
    state: text("state"),
    train: button("Train now", () => attempt("close_task", { task })),
    cancel: button("Cancel", () => attempt("cancel", { ticket: job_id })),
    dismiss: button("Dismiss", () => attempt("dismiss", { job_id })),
    bar: element("progress", { ariaLabel: "Progress" }),
    words: element("div", { className: "words" }),
    said: "",
  };
  const title = text("wide", card.title, card.state);
  const line = element("div", { className: "line" }, title, card.train, card.cancel, card.dismiss);
  card.root = element("article", { className: "job" }, line, card.bar, card.words);
  byId("jobs").prepend(card.root);
  return card;
}

function update(card, job) {
  card.root.dataset.state = job.state;
  card.title.textContent = card.title.title = job.label || job.task;
  card.state.textContent = STATES[job.state](job);
  card.train.hidden = job.state !== "OPEN";
  card.dismiss.hidden = !job.ended;
  card.cancel.hidden = card.bar.hidden = job.ended || job.state === "INTERRUPTED";
  if (job.state === "COLLECTING" && job.frames_wanted) {
    card.bar.value = job.frames_kept / job.frames_wanted;
  } else if (job.state === "TRAINING" || job.state === "PAUSED") {
    card.bar.value = job.progress;
  } else {
    card.bar.removeAttribute("value");
  }
  const said = JSON.stringify([job.warnings, job.message, job.lookalike, job.label_is_known]);
  if (card.said !== said) {
    card.said = said;
    card.words.replaceChildren(
      ...job.warnings.map((warning) => element("p", { className: "warning" }, warning)),
      element("p", { className: "quiet" }, job.message),
      ...(job.lookalike ? [oneName(job)] : []),
    );
  }
}

// The way to one name, for a lesson whose object is known already by another.
function oneName({ label, lookalike, label_is_known }) {
  const remedy = label_is_known
    ? button(`Forget “${lookalike}”`, () => offerForget(lookalike))
    : button(`Rename “${lookalike}”`, () => offerRename(lookalike, label));
  return element("p", { className: "line" }, text("quiet", "If they are one object:"), remedy);
}
