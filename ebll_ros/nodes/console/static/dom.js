// Elements are built from text nodes alone, so that no name can become markup.

const REFUSAL_MS = 20_000;
const refusals = new Map();

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const text = (className, ...children) => element("span", { className }, ...children);
export const name = (label) => element("bdi", { className: "name", title: label }, ...sentence(label));
export const button = (title, onclick) => element("button", { className: "small", onclick }, ...sentence(title));
export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function when(seconds) {
  const date = new Date(1000 * seconds);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "short" });
}

export function quoted(labels, most = 8) {
  const more = labels.length > most ? ` and ${labels.length - most} more` : "";
  return labels.slice(0, most).map((each) => `“${each}”`).join(", ") + more;
}

// Isolates each quoted name, or one in Arabic or Hebrew would reorder the words around it.
export function sentence(message) {
  const parts = message.split(/((?<=“)[^”]*(?=”)|(?<=(?:^|[\s(])')[^']+(?='))/);
  return parts.map((part, index) => (index % 2 ? element("bdi", {}, part) : part));
}

// Setting the same text again would make a screen reader repeat it.
export function say(id, message) {
  if (byId(id).textContent !== message) byId(id).replaceChildren(...sentence(message).filter(Boolean));
}

// A refusal stays until the person does something else, or has had the time to read it.
export function refuse(id, message) {
  clearTimeout(refusals.get(id));
  refusals.set(id, setTimeout(() => say(id, ""), REFUSAL_MS));
  say(id, message);
}

function clearRefusals({ type, target }) {
  if (type === "click" && !target.closest("button, #stage")) return;
  for (const id of refusals.keys()) say(id, "");
}
for (const type of ["input", "click"]) addEventListener(type, clearRefusals, true);

// Keeps the keyboard's place: on the same row's button if its `key` stays, and otherwise on the list.
export function replaceRows(list, rows) {
  const controls = (row) => [...(row?.querySelectorAll("button, summary") ?? [])];
  const before = [...list.children].find((row) => row.contains(document.activeElement));
  const place = controls(before).indexOf(document.activeElement);
  list.replaceChildren(...rows);
  if (before) (controls(rows.find((row) => row.key === before.key))[place] ?? list).focus({ preventScroll: true });
}
