// A card for each lesson, and the pause that holds all training back.

import { ask } from "./api.js";
import { confirmed } from "./dialog.js";
import { button, byId, element, name, percent, refuse, say, sentence, text } from "./dom.js";
import { offerRename } from "./lists.js";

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
let isPaused = false;

export function offerPause() {
  byId("pause").onclick = () => attempt(isPaused ? "resume" : "pause");
  byId("notice-resume").onclick = () => attempt("resume");
}

export function showPause(paused) {
  isPaused = paused;
  say("pause", paused ? "Resume training" : "Pause training");
  if (!paused && byId("paused").contains(document.activeElement)) byId("pause").focus({ preventScroll: true });
  byId("paused").hidden = !paused;
}

// The advice of the job `advised` is on the picture for now.
export function showJobs(jobs, advised) {
  for (const [id, card] of cards) {
    if (!jobs.some((job) => job.job_id === id)) {
      if (card.root.contains(document.activeElement)) byId("pause").focus({ preventScroll: true });
      card.root.remove();
      cards.delete(id);
    }
  }
  for (const job of jobs) {
    if (!cards.has(job.job_id)) cards.set(job.job_id, newCard(job));
    update(cards.get(job.job_id), job === advised ? { ...job, advice: [] } : job);
  }
}

function attempt(request, values) {
  ask(request, values).catch((error) => refuse("job-refusal", error.message));
}

function offerCancel({ job_id, label, task, state, quick_version }) {
  if (state === "COLLECTING" && !quick_version) return attempt("cancel", { ticket: job_id });
  confirmed(
    {
      question: `Stop the job for “${label || task}”?`,
      losses: [`The frames of the task “${task}”, and so its training.`],
      consequence: quick_version ? "What its quick version has learned stays. To take that out too, undo the lesson." : "",
      verb: "Stop the job",
    },
    () => ask("cancel", { ticket: job_id }),
  );
}

// Cards are updated in place, since replacing a button during a click would lose the click.
function newCard({ task }) {
  const card = {
    title: name(""),
    state: text("state"),
    train: button("Train now", () => {
      card.close.focus();
      attempt("close_task", { task });
    }),
    close: button(""),
    bar: element("progress", { ariaLabel: "Progress" }),
    words: element("div", { className: "words" }),
    said: "",
  };
  const title = text("wide", card.title, card.state);
  const line = element("div", { className: "line" }, title, card.train, card.close);
  card.root = element("article", { className: "job" }, line, card.bar, card.words);
  byId("jobs").prepend(card.root);
  return card;
}

function update(card, job) {
  card.root.dataset.state = job.state;
  card.title.textContent = card.title.title = job.label || job.task;
  card.state.textContent = STATES[job.state](job);
  card.train.hidden = job.state !== "OPEN";
  const verb = job.ended ? "Dismiss" : "Cancel";
  if (card.close.textContent !== verb) card.close.textContent = verb;
  card.close.onclick = () => (job.ended ? attempt("dismiss", { job_id: job.job_id }) : offerCancel(job));
  card.close.hidden = job.state === "INTERRUPTED";
  card.bar.hidden = job.ended || card.close.hidden;
  if (job.state === "COLLECTING" && job.frames_wanted) {
    card.bar.value = job.frames_kept / job.frames_wanted;
  } else if (job.state === "TRAINING" || job.state === "PAUSED") {
    card.bar.value = job.progress;
  } else {
    card.bar.removeAttribute("value");
  }
  const warnings = [...job.advice, ...job.warnings];
  const said = JSON.stringify([warnings, job.message, job.lookalike]);
  if (card.said !== said) {
    card.said = said;
    if (card.words.contains(document.activeElement)) card.close.focus({ preventScroll: true });
    card.words.replaceChildren(
      ...warnings.map((warning) => element("p", { className: "warning" }, ...sentence(warning))),
      element("p", { className: "quiet" }, ...sentence(job.message)),
      ...(job.lookalike ? [oneName(job)] : []),
    );
  }
}

// The way to one name, for a lesson that was refused because its object is known by another.
function oneName({ label, lookalike }) {
  const remedy = button(`Rename “${lookalike}”`, () => offerRename(lookalike, label));
  return element("p", { className: "line" }, text("quiet", "If they are one object:"), remedy);
}
