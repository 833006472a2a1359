// Accuracy by task and condition.

import { ask } from "./api.js";
import { byId, element, name, percent } from "./dom.js";

const DATA = ["holdout", "stress"];
let turn = 0;

export function offerReports() {
  for (const data of DATA) byId(data).onclick = () => showReport(data);
}

export async function showReport(data) {
  const mine = ++turn;
  for (const each of DATA) byId(each).ariaPressed = each === data;
  byId("heat").ariaBusy = true;
  if (data === "stress") byId("summary").textContent = "Scoring altered copies of the holdout.";
  const { summary, notes, overall, factors, rows, mistakes } = await ask("report", { data }).catch((error) => ({
    summary: error.message,
    notes: [],
    rows: [],
    mistakes: [],
  }));
  if (mine !== turn) return;
  byId("summary").textContent = summary;
  byId("mistakes").replaceChildren(...mistakes.map(figure));
  byId("notes").hidden = !notes.length;
  byId("notes").lastChild.replaceChildren(...notes.map((note) => element("li", {}, note)));
  byId("heat").replaceChildren(...(rows.length ? [head(overall, factors), ...rows.map(row)] : []));
  byId("heat").ariaBusy = false;
}

function figure({ picture, caption, scene }) {
  return element(
    "figure",
    { title: scene },
    element("img", { src: picture, alt: "" }),
    element("figcaption", {}, element("bdi", {}, caption)),
  );
}

function head(overall, factors) {
  const groups = factors.map(({ name, source, levels }) =>
    element("th", { colSpan: levels.length, scope: "colgroup" }, name, element("small", {}, source)),
  );
  const levels = [overall, ...factors.flatMap((factor) => factor.levels)];
  return element(
    "thead",
    {},
    element("tr", { className: "factors" }, element("td", { colSpan: 2 }), ...groups),
    element("tr", {}, element("td"), ...levels.map((level) => element("th", { scope: "col" }, level))),
  );
}

function row({ task, cells }) {
  return element("tr", {}, element("th", { scope: "row" }, name(task)), ...cells.map(cell));
}

function cell({ accuracy, correct, count, interval, colours }) {
  if (!count) return element("td", { className: "unmeasured", title: "not measured" }, "–");
  const made = element(
    "td",
    { className: "heat", title: `95% interval: ${interval}` },
    percent(accuracy),
    element("small", {}, `${correct}/${count}`),
  );
  Object.assign(made.style, colours);
  return made;
}
