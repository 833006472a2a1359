// The versions, the lessons that each holds, and going to another one.

import { ask } from "./api.js";
import { confirmed } from "./dialog.js";
import { button, byId, counted, element, name, percent, quoted, replaceRows, sentence, text, when } from "./dom.js";
import { describe } from "./lists.js";

const KEPT = "The live version is kept, and can be made live again.";
const MOST_LISTED = 8;
const unfolded = new Set();

export function showVersions(versions, staged) {
  const live = versions.find((each) => each.live);
  const target = live && predecessor(live, versions);
  const leaving = (to) => () => lossesOnLeaving(versions, staged, to);
  byId("rollback").ariaDisabled = !target;
  byId("rollback").onclick = () => target && offerRollback(live, target, leaving(target));
  replaceRows(byId("versions"), versions.map((each) => versionRow(each, live, staged, leaving(each))).reverse());
}

// The version that `live` was made from. If that is deleted, the newest older one that passed the gate.
function predecessor(live, versions) {
  const older = versions.filter((each) => each.version < live.version);
  return older.find((each) => each.version === live.parent) ?? older.findLast((each) => each.accepted);
}

function offerRollback(live, target, prepare) {
  const dialog = {
    question: `Roll back from version ${live.version} to version ${target.version}?`,
    consequence: `Version ${target.version} (${origin(target)}) has ${counted(target.labels, "label")}. ${KEPT}`,
    verb: "Roll back",
    prepare,
  };
  confirmed(dialog, () => ask("rollback", { version: target.version, live: live.version }));
}

async function lossesOnLeaving(versions, staged, target) {
  const { labels, lessons, jobs } = await ask("losses", { version: target.version });
  const lineage = (number) => {
    const entry = versions.find((each) => each.version === number);
    return entry ? [entry, ...lineage(entry.parent)] : [];
  };
  const kept = lineage(target.version);
  const isLostLesson = ({ kind, task }) =>
    ["quick", "reject"].includes(kind) || (kind === "trained" && lessons.some((each) => each.task === task));
  const changes = lineage(staged).filter((each) => each.parent && !kept.includes(each) && !isLostLesson(each));
  const losses = [
    labels.length && `The ${labels.length > 1 ? "labels" : "label"} ${quoted(labels, 30)}.`,
    ...shortened(lessons.map(describe), "lesson"),
    ...shortened(changes.map(changeIn), "change"),
    jobs.length && `The ${jobs.length > 1 ? "jobs" : "job"} in progress for ${quoted(jobs)}.`,
  ];
  return { losses: losses.filter(Boolean) };
}

function changeIn(entry) {
  return entry.kind === "trained" ? `The training of “${entry.task}”.` : `The change in version ${entry.version}: ${origin(entry)}`;
}

function shortened(lines, noun) {
  const more = lines.length - MOST_LISTED;
  return more > 1 ? [...lines.slice(0, MOST_LISTED), `${counted(more, `more ${noun}`)}.`] : lines;
}

function origin({ task, kind, reason }) {
  return task && ["quick", "trained"].includes(kind) ? `${task}: ${kind}` : reason || kind;
}

function versionRow(entry, live, staged, prepare) {
  const { version, accepted } = entry;
  const awaits = version === staged && !entry.live;
  const promote = {
    question: `Make version ${version} live?`,
    consequence: awaits ? entry.reason : accepted ? KEPT : `${entry.reason} ${KEPT}`,
    verb: "Make live",
    prepare: !awaits && prepare,
  };
  const facts = [counted(entry.labels, "label"), entry.accuracy !== null && percent(entry.accuracy), when(entry.created)];
  const held = element("ul", { className: "held quiet", hidden: true });
  return element(
    "li",
    { key: version, title: entry.reason },
    text("number", String(version)),
    text("wide stacked", name(origin(entry)), text("quiet", facts.filter(Boolean).join(" · "))),
    !accepted && text("tag bad", "refused"),
    awaits && text("tag", "staged"),
    lessonsButton(version, held),
    entry.live
      ? text("tag good", "live")
      : button("Make live", () => confirmed(promote, () => ask("promote", { version, live: live?.version }))),
    held,
  );
}

// A version's lessons are fetched only when they are asked for.
function lessonsButton(version, list) {
  const made = button("Lessons", () => {
    if (!unfolded.delete(version)) unfolded.add(version);
    show();
  });
  async function show() {
    made.ariaExpanded = unfolded.has(version);
    list.hidden = !unfolded.has(version);
    if (list.hidden) return;
    const lines = await ask("lessons", { version }).then((all) => all.map(describe).reverse(), (error) => [error.message]);
    list.replaceChildren(...(lines.length ? lines : ["It holds no lesson."]).map((each) => element("li", {}, ...sentence(each))));
  }
  show();
  return made;
}
