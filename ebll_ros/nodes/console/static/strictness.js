// The strictness of the classifier whose camera is shown. Others may change it too.

import { ask, glance, poll } from "./api.js";
import { byId, refuse, say } from "./dom.js";
import { chosenSource } from "./fleet.js";

const slider = byId("strictness");
// Each move of the slider, and each change of robot, makes the readings that are under way stale.
let turn = 0;
let shownSource = null;
let isHeld = false;
let sent = Promise.resolve();

export function followRobot() {
  if (shownSource === chosenSource()) return;
  [shownSource, turn] = [chosenSource(), turn + 1];
  show(null);
  say("strictness-note", "");
  byId("strictness-lost").hidden = true;
  read();
}

export function offerStrictness() {
  slider.oninput = () => {
    [turn, isHeld] = [turn + 1, true];
    show(slider.valueAsNumber);
  };
  slider.onpointerup = slider.onpointercancel = () => (isHeld = false);
  slider.onchange = () => set(slider.valueAsNumber);
  byId("restore-strictness").onclick = () => settle(true);
  byId("accept-strictness").onclick = () => settle(false);
  byId("source").addEventListener("change", followRobot);
  poll(1000, read, () => show(null));
}

function set(value) {
  const values = { value, source: chosenSource() };
  [turn, isHeld] = [turn + 1, false];
  remember({ ...remembered(), lost: null });
  sent = sent
    .then(() => ask("set_strictness", values))
    .then(() => say("strictness-note", `This holds until the classifier restarts. To keep it, put strictness: ${value.toFixed(2)} into the parameter file.`))
    .catch((error) => refuse("strictness-refusal", error.message));
}

function settle(restores) {
  if (restores) set(remembered().lost);
  else remember({ ...remembered(), lost: null });
  slider.focus();
}

async function read() {
  const [mine, source] = [turn, chosenSource()];
  await sent;
  const now = source === null ? null : await glance("strictness", { source }).catch(() => null);
  if (mine !== turn || isHeld) return;
  show(now?.value ?? null);
  if (!now?.processes.length) return;
  const before = remembered();
  const hasRestarted = before && now.processes.some((each) => !before.processes?.includes(each));
  const lost = before?.lost ?? (hasRestarted ? before.value : null) ?? null;
  remember({ ...now, lost: lost === now.value ? null : lost });
}

// The browser remembers, since a restart of the whole launch takes the console's server with it.
const key = () => `strictness ${chosenSource()}`;
const remembered = () => JSON.parse(localStorage.getItem(key()));

function remember(reading) {
  localStorage.setItem(key(), JSON.stringify(reading));
  byId("strictness-lost").hidden = reading.lost === null;
  if (reading.lost === null) return;
  const [from, to] = [reading.lost, reading.value].map((each) => each.toFixed(2));
  say("strictness-note", "");
  say("strictness-change", `The classifier was restarted, and strictness went from ${from} to ${to}.`);
  say("restore-strictness", `Set ${from} again`);
}

function show(value) {
  slider.disabled = value === null;
  if (value !== null) slider.value = value;
  say("strictness-value", value?.toFixed(2) ?? "–");
}
