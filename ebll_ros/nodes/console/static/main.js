// Starts the parts of the page, and keeps them up to date.

import { ask, glance, poll } from "./api.js";
import { labelsInView, watchCamera } from "./camera.js";
import { offerSceneChoices } from "./corrections.js";
import { byId, say } from "./dom.js";
import { chosenSource, showFleet } from "./fleet.js";
import { offerReports, showReport } from "./heatmap.js";
import { offerPause, showJobs, showPause } from "./jobs.js";
import { showLabels, showLessons } from "./lists.js";
import { offerRecording, showRecording } from "./recording.js";
import { followRobot, offerStrictness } from "./strictness.js";
import { offerTeaching, showChoices } from "./teaching.js";
import { showVersions } from "./versions.js";

let state = null;
// The edition of the model that each list shows.
const listed = {};

async function followState() {
  state = await glance("state");
  const { model, absences, robots } = state;
  showFleet(robots, !absences.manager);
  const fault = state.classifier_faults[chosenSource()] ?? "";
  byId("robot").textContent = [state.namespace, model?.backbone].filter(Boolean).join(" · ");
  if (absences.manager) showTag("bad", "no manager");
  else if (fault) showTag("bad", "check the classifier");
  else if (model) showTag("good", `version ${model.version} is live`);
  say("no-answers", fault);
  const warnings = absences.manager ? [] : (model?.warnings ?? []);
  say("trouble", [fault, absences.manager, absences.learner, ...warnings].filter(Boolean).join(" "));
  showJobs(state.jobs, showRecording(state));
  showPause(state.paused);
  showChoices(state);
  followRobot();
}

function showNoState(error) {
  state = null;
  showTag("bad", "no connection");
  say("trouble", error.message);
}

function showTag(kind, words) {
  Object.assign(byId("live"), { hidden: false, className: `tag ${kind}` });
  say("live", words);
}

// Polled separately from the state, since these service calls can be slow while the manager is busy.
function followList(id, whenEmpty, show) {
  const list = byId(id);
  const showStale = (cause) => {
    list.dataset.empty = cause;
    list.classList.add("stale");
    listed[id] = null;
  };
  async function refresh() {
    if (!state) return showStale("Waiting for the console.");
    if (state.absences.manager) return showStale("Not known while the manager is not running.");
    const { model } = state;
    if (!model || model.edition === listed[id]) return;
    list.dataset.empty = "Waiting for the manager.";
    await show(model);
    list.dataset.empty = whenEmpty;
    list.classList.remove("stale");
    listed[id] = model.edition;
  }
  poll(100, refresh, (error) => showStale(error.message));
}

watchCamera();
offerTeaching();
offerSceneChoices(labelsInView);
offerRecording();
offerPause();
offerStrictness();
offerReports();
poll(250, followState, showNoState);
followList("labels", "Nothing has been taught yet.", async () => showLabels(await ask("labels")));
followList("lessons", "", async () => showLessons(await ask("lessons")));
followList("versions", "", async ({ staged }) => {
  showVersions(await ask("versions"), staged);
  showReport("holdout");
});
