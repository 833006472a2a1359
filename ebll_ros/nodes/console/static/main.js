// Starts the parts of the page, and keeps them up to date.

import { ask, poll } from "./api.js";
import { watchCamera } from "./camera.js";
import { byId, say } from "./dom.js";
import { showFleet } from "./fleet.js";
import { offerReports, showReport } from "./heatmap.js";
import { offerPause, showJobs, showPause } from "./jobs.js";
import { offerLessons, showChoices } from "./lessons.js";
import { showLabels, showVersions } from "./lists.js";
import { offerMistakes } from "./mistakes.js";
import { followRobot, offerStrictness } from "./strictness.js";

let state = null;
let listed = null;

const showTrouble = (message) => say("trouble", message);

async function followState() {
  state = await ask("state");
  byId("robot").textContent = `${state.namespace} · ${state.backbone}`;
  Object.assign(byId("live"), { hidden: false, textContent: `version ${state.version} is live` });
  showTrouble(state.warnings.join(" "));
  showJobs(state.jobs);
  showPause(state.paused);
  showChoices(state);
  showFleet(state.robots);
  followRobot();
}

// Polled separately from the state, since these service calls can be slow while the manager is busy.
async function followLists() {
  if (!state || state.edition === listed) return;
  const { edition, staged } = state;
  showReport("holdout");
  const [labels, versions] = await Promise.all([ask("labels"), ask("versions")]);
  showLabels(labels);
  showVersions(versions, staged);
  listed = edition;
}

watchCamera();
offerLessons();
offerMistakes();
offerPause();
offerStrictness();
offerReports();
poll(250, followState, (error) => showTrouble(error.message));
poll(100, followLists, (error) => showTrouble(error.message));
