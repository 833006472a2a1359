// Labels and versions, and the changes that can be made to them.

import { ask } from "./api.js";
import { button, byId, confirmed, counted, element, name, percent, text } from "./dom.js";

const LEAVING = "Jobs in progress are cancelled. The live version is kept, and can be made live again.";

export function offerRename(label, typed) {
  const dialog = { question: `Rename “${label}”`, consequence: "", verb: "Rename", typed };
  confirmed(dialog, (new_label) => ask("rename", { label, new_label }));
}

export function offerForget(label) {
  const consequence = "This makes a new version. Rolling back brings the label back.";
  confirmed({ question: `Forget “${label}”?`, consequence, verb: "Forget" }, () => ask("forget", { label }));
}

export function showLabels(labels) {
  byId("count").textContent = labels.length || "";
  byId("names").replaceChildren(...labels.map((each) => element("option", { value: each.name })));
  byId("labels").replaceChildren(...labels.reverse().map(labelRow));
}

export function showVersions(versions, staged) {
  const live = versions.find((each) => each.live);
  const target = live && predecessor(live, versions);
  byId("rollback").disabled = !target;
  byId("rollback").onclick = () => offerRollback(live, target);
  byId("versions").replaceChildren(...versions.reverse().map((each) => versionRow(each, staged)));
}

// The version that `live` was made from. If that is deleted, the newest older one that passed the gate.
function predecessor(live, versions) {
  const older = versions.filter((each) => each.version < live.version);
  return older.find((each) => each.version === live.parent) ?? older.findLast((each) => each.accepted);
}

function offerRollback(live, target) {
  const dialog = {
    question: `Roll back from version ${live.version} to version ${target.version}?`,
    consequence: `Version ${target.version} (${origin(target)}) has ${counted(target.labels, "label")}. ${LEAVING}`,
    verb: "Roll back",
  };
  confirmed(dialog, () => ask("rollback", { version: target.version, live: live.version }));
}

function origin({ task, kind, reason }) {
  return task ? `${task}: ${kind}` : reason || kind;
}

function labelRow({ name: label, tasks, frames }) {
  const facts = [counted(frames, "frame"), ...tasks.filter((task) => task !== label)];
  return element(
    "li",
    {},
    text("wide stacked", name(label), text("quiet", facts.join(" · "))),
    button("Rename", () => offerRename(label, label)),
    button("Forget", () => offerForget(label)),
  );
}

function versionRow(entry, staged) {
  const { version, live, accepted } = entry;
  const awaits = version === staged && !live;
  const promote = {
    question: `Make version ${version} live?`,
    consequence: awaits ? entry.reason : accepted ? LEAVING : `${entry.reason} ${LEAVING}`,
    verb: "Make live",
  };
  const when = new Date(1000 * entry.created).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  const facts = [counted(entry.labels, "label"), entry.accuracy !== null && percent(entry.accuracy), when];
  return element(
    "li",
    { title: entry.reason },
    text("number", String(version)),
    text("wide stacked", name(origin(entry)), text("quiet", facts.filter(Boolean).join(" · "))),
    !accepted && text("tag bad", "refused"),
    awaits && text("tag", "staged"),
    live
      ? text("tag good", "live")
      : button("Make live", () => confirmed(promote, () => ask("promote", { version }))),
  );
}
