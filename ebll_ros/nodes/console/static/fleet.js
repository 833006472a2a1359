// On a workstation: the robots of the fleet, and whose camera the page shows.

import { ask } from "./api.js";
import { byId, element, name, refuse } from "./dom.js";

const rows = new Map();
let isFleet = null;

// "" outside a fleet, and null while there is nothing to show yet.
export const chosenSource = () => (isFleet === false ? "" : byId("source").value || null);

// `robots` is null outside a fleet. The list `isCurrent` only while the manager runs.
export function showFleet(robots, isCurrent) {
  isFleet = robots !== null;
  byId("fleet").hidden = byId("source").hidden = !isFleet;
  if (!isFleet) return;
  byId("robots").classList.toggle("stale", !isCurrent);
  showSources(robots.flatMap((each) => each.sources));
  if ([...rows.keys()].join() !== robots.map((each) => each.robot).join()) {
    rows.clear();
    robots.forEach((each) => rows.set(each.robot, newRow(each.robot)));
    byId("robots").replaceChildren(...[...rows.values()].map((row) => row.root));
  }
  robots.forEach((each) => update(rows.get(each.robot), each, isCurrent));
  const faults = robots.filter((each) => each.fault).map((each) => `${each.robot}: ${each.fault}`);
  byId("fleet-faults").textContent = isCurrent ? faults.join(" ") : "";
}

function showSources(sources) {
  const select = byId("source");
  if ([...select.options].map((each) => each.value).join() === sources.join()) return;
  const chosen = select.value || sessionStorage.source;
  select.replaceChildren(...sources.map((each) => new Option(each, each, false, each === chosen)));
  select.onchange = () => (sessionStorage.source = select.value);
}

function newRow(robot) {
  const cells = [1, 2, 3, 4].map(() => element("td"));
  const canary = element("input", { type: "checkbox", ariaLabel: `${robot} is a canary`, onchange: setCanaries });
  const root = element("tr", {}, element("th", {}, name(robot)), ...cells, element("td", {}, canary));
  return { root, cells, canary, reported: null };
}

async function setCanaries() {
  const robots = [...rows].filter(([, row]) => row.canary.checked).map(([robot]) => robot);
  await ask("set_canaries", { robots }).catch((error) => {
    refuse("fleet-refusal", error.message);
    rows.forEach((row) => (row.reported = null));
  });
}

function update(row, robot, isCurrent) {
  const due = robot.version === robot.target_version ? "" : ` (due: ${robot.target_version})`;
  const texts = [
    `${robot.version || "-"}${due}`,
    robot.engine || "-",
    robot.connected && isCurrent ? robot.rate.toFixed(1) : "-",
    !isCurrent ? "not known" : robot.connected ? "now" : ago(robot.silent_seconds),
  ];
  row.cells.forEach((cell, index) => (cell.textContent = texts[index]));
  row.root.classList.toggle("absent", !robot.connected);
  // Only on a change, or a box that has just been ticked would be cleared until the manager reports it.
  if (row.reported !== robot.canary) row.reported = row.canary.checked = robot.canary;
}

function ago(seconds) {
  const units = { day: 86400, hour: 3600, minute: 60, second: 0 };
  const [unit, length] = Object.entries(units).find(([, least]) => Math.abs(seconds) >= least);
  return new Intl.RelativeTimeFormat("en").format(-Math.round(seconds / (length || 1)), unit);
}
