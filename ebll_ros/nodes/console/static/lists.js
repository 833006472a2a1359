// Labels and lessons, and the changes that can be made to them.

import { ask } from "./api.js";
import { confirmed } from "./dialog.js";
import { button, byId, counted, element, name, quoted, replaceRows, text, when } from "./dom.js";

const factsOf = ({ frames, created }) => [counted(frames, "frame"), created ? when(created) : "from an earlier release"];

function titleOf({ kind, labels }) {
  if (kind === "reject") return labels.length ? `rejection of ${quoted(labels, 4)}` : "rejection";
  return `lesson of ${labels.length ? quoted(labels, 4) : "an empty scene"}`;
}

export const describe = (lesson) => `The ${titleOf(lesson)} (${factsOf(lesson).join(", ")}).`;

export function offerRename(label, typed) {
  confirmed({ question: `Rename “${label}”`, verb: "Rename", typed }, (new_label) => rename(label, new_label));
}

export async function rename(label, new_label) {
  const act = (distinct) => ask("rename", { label, new_label, distinct });
  const known = await ask("check_label", { label: new_label });
  if (!known || known === label) return act(false);
  const consequence = `A rename does not join two labels. If they are one object, forget “${label}”, and teach it as “${known}”.`;
  confirmed({ question: `Is “${new_label}” another object than “${known}”?`, consequence, verb: "Yes, rename" }, () => act(true));
}

export function showLabels(labels) {
  byId("count").textContent = labels.length || "";
  byId("names").replaceChildren(...labels.map((each) => element("option", { value: each.name })));
  replaceRows(byId("labels"), labels.map(labelRow).reverse());
}

export function showLessons(lessons) {
  replaceRows(byId("lessons"), lessons.map(lessonRow).reverse());
}

function labelRow({ id, name: label, tasks, frames }) {
  const facts = [counted(frames, "frame"), ...tasks.filter((task) => task !== label)];
  const forget = {
    question: `Forget “${label}”?`,
    losses: [
      `The label “${label}”, and all that was learned from its ${counted(frames, "frame")}.`,
      "The pictures that were kept of it, from every version and every robot.",
    ],
    consequence: "A rollback brings the label back, but not its pictures.",
    verb: "Forget",
  };
  return element(
    "li",
    { key: id },
    text("wide stacked", name(label), text("quiet", facts.join(" · "))),
    button("Rename", () => offerRename(label, label)),
    button("Forget", () => confirmed(forget, () => ask("forget", { label }))),
  );
}

function lessonRow(lesson) {
  const { id, kind, labels, task, can_undo } = lesson;
  const facts = [...factsOf(lesson), labels.length && !labels.includes(task) && task];
  const title = kind === "reject" ? titleOf(lesson) : labels.join(", ") || "empty scene";
  return element(
    "li",
    { key: id, title: `Lesson ${id}` },
    text("wide stacked", name(title), text("quiet", facts.filter(Boolean).join(" · "))),
    can_undo ? button("Undo", () => offerUndo(lesson)) : text("quiet", "cannot be undone"),
  );
}

function offerUndo(lesson) {
  const gone = lesson.only_lesson_of;
  confirmed(
    {
      question: `Undo the ${titleOf(lesson)}?`,
      losses: [
        describe(lesson),
        gone.length && `The ${gone.length > 1 ? "labels" : "label"} ${quoted(gone, 30)}, which no other lesson taught.`,
      ].filter(Boolean),
      consequence: "All other lessons stay. This makes a new version, so a rollback brings the lesson back.",
      verb: "Undo",
    },
    () => ask("undo", { lesson: lesson.id }),
  );
}
