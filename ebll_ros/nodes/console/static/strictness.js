// The strictness of the classifier whose camera is shown. Others may change it too.

import { ask, poll } from "./api.js";
import { byId, say } from "./dom.js";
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
  read();
}

export function offerStrictness() {
  slider.oninput = () => {
    [turn, isHeld] = [turn + 1, true];
    show(slider.valueAsNumber);
  };
  slider.onpointerup = slider.onpointercancel = () => (isHeld = false);
  slider.onchange = () => {
    const values = { value: slider.valueAsNumber, source: chosenSource() };
    [turn, isHeld] = [turn + 1, false];
    say("strictness-refusal", "");
    sent = sent
      .then(() => ask("set_strictness", values))
      .catch((error) => say("strictness-refusal", error.message));
  };
  byId("source").addEventListener("change", followRobot);
  poll(1000, read, () => show(null));
}

async function read() {
  const [mine, source] = [turn, chosenSource()];
  await sent;
  const value = source === null ? null : await ask("strictness", { source }).catch(() => null);
  if (mine === turn && !isHeld) show(value);
}

function show(value) {
  slider.disabled = value === null;
  if (value !== null) slider.value = value;
  say("strictness-value", value?.toFixed(2) ?? "–");
}
