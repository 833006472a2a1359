// Whoever holds an object up looks at the picture, so the lesson's count, advice and cut-outs are there.

import { ask } from "./api.js";
import { byId, element, say } from "./dom.js";

// A lesson may have its frames in two seconds, which is too soon to read anything.
const LINGER_MS = 12_000;
let latest = null;
let shownCutouts = null;
let closedCutouts = "";
let isFetching = false;

const lessonOf = (cutouts) => `${cutouts?.job_id} ${cutouts?.request}`;

export function offerRecording() {
  byId("close-cutouts").onclick = () => {
    closedCutouts = lessonOf(shownCutouts);
    byId("recording").hidden = true;
    byId("draw-region").focus({ preventScroll: true });
  };
}

// Returns the job whose advice is on the picture, so that its card need not repeat it.
export function showRecording({ jobs, cutouts }) {
  const collecting = jobs.findLast((job) => job.state === "COLLECTING" && job.frames_wanted);
  const count = collecting && `“${collecting.label || collecting.task}”: ${collecting.frames_kept} of ${collecting.frames_wanted}`;
  say("collecting", count ?? "");
  if (collecting) latest = { id: collecting.job_id, at: performance.now() };
  const isRecent = latest && performance.now() - latest.at < LINGER_MS && !byId("stage").hidden;
  const advised = isRecent ? jobs.find((job) => job.job_id === latest.id && job.state !== "CANCELLED") : null;
  say("advice", advised?.advice.join(" ") ?? "");
  showCutouts(cutouts);
  return advised;
}

async function showCutouts(cutouts) {
  if (!cutouts || lessonOf(cutouts) === closedCutouts) return void (byId("recording").hidden = true);
  if (isFetching || JSON.stringify(cutouts) === JSON.stringify(shownCutouts)) return;
  isFetching = true;
  const tiles = await ask("cutouts").catch(() => []);
  isFetching = false;
  if (!tiles.length) return;
  shownCutouts = cutouts;
  byId("cutouts").replaceChildren(...tiles.map((src) => element("img", { src, alt: "A cut-out" })));
  byId("recording").hidden = false;
}
