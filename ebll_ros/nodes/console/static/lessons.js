// The teaching form, and the jobs that it starts.

import { ask } from "./api.js";
import { region } from "./camera.js";
import { button, byId, element, name, percent, text } from "./dom.js";
import { chosenSource } from "./fleet.js";

const STATES = {
  COLLECTING: (job) => `collecting: ${job.frames_kept} of ${job.frames_wanted || "all"} frames`,
  CHECKING: () => "checking",
  OPEN: () => "waiting for more labels",
  QUEUED: () => "waiting to train",
  TRAINING: (job) => `${job.stage}: ${percent(job.progress)}`,
  PAUSED: () => "paused",
  SUCCEEDED: () => "done",
  FAILED: () => "failed",
  CANCELLED: () => "cancelled",
};
const cards = new Map();

export function offerLessons() {
  const form = byId("lesson");
  form.onsubmit = async (event) => {
    event.preventDefault();
    const background = event.submitter?.name === "background";
    const { label, task } = form.elements;
    form.inert = true;
    const values = { label: background ? "" : label.value, task: task.value, background, region };
    values.source = chosenSource() ?? "";
    if (await attempt("teach", values)) label.value = "";
    form.inert = false;
  };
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
}

async function attempt(request, values) {
  byId("refusal").textContent = "";
  return ask(request, values).catch((error) => {
    byId("refusal").textContent = error.message;
  });
}

// Cards are updated in place, since replacing a button during a click would lose the click.
function newCard(job) {
  const card = {
    state: text("state"),
    pause: button("Pause", () => attempt("pause")),
    resume: button("Resume", () => attempt("resume")),
    cancel: button("Cancel", () => attempt("cancel", { ticket: job.job_id })),
    bar: element("progress", { ariaLabel: "Progress" }),
    words: element("div"),
  };
  const title = text("wide", name(job.label || job.task), card.state);
  const line = element("div", { className: "line" }, title, card.pause, card.resume, card.cancel);
  card.root = element("article", { className: "job" }, line, card.bar, card.words);
  byId("jobs").prepend(card.root);
  return card;
}

function update(card, job) {
  card.root.dataset.state = job.state;
  card.state.textContent = STATES[job.state](job);
  card.pause.hidden = job.state !== "TRAINING";
  card.resume.hidden = job.state !== "PAUSED";
  card.cancel.hidden = card.bar.hidden = job.ended;
  if (job.state === "COLLECTING" && job.frames_wanted) {
    card.bar.value = job.frames_kept / job.frames_wanted;
  } else if (job.state === "TRAINING" || job.state === "PAUSED") {
    card.bar.value = job.progress;
  } else {
    card.bar.removeAttribute("value");
  }
  if (card.words.textContent !== job.warnings.join("") + job.message) {
    card.words.replaceChildren(
      ...job.warnings.map((warning) => element("p", { className: "warning" }, warning)),
      element("p", { className: "quiet" }, job.message),
    );
  }
}
