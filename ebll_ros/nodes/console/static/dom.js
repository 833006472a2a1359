// Elements are built from text nodes alone, so that no name can become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const text = (className, ...children) => element("span", { className }, ...children);
export const name = (label) => element("bdi", { className: "name", title: label }, label);
export const button = (title, onclick) => element("button", { className: "small", onclick }, title);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Setting the same text again would make a screen reader repeat it.
export function say(id, message) {
  if (byId(id).textContent !== message) byId(id).textContent = message;
}

// Asks for confirmation, then calls `act` with the typed text. If `act` fails, the dialog stays open.
// `other` is a second choice, with a `verb` and an `act` of its own. `suggests` offers the known labels.
export function confirmed({ question, consequence, verb, typed, suggests, other }, act) {
  const dialog = document.querySelector("dialog");
  const [reply, agree, otherwise] = ["reply", "agree", "otherwise"].map(byId);
  say("question", question);
  say("consequence", consequence);
  say("objection", "");
  byId("decline").onclick = () => dialog.close();
  Object.assign(reply, { hidden: typed === undefined, value: typed ?? "" });
  reply.setAttribute("list", suggests ? "names" : "");
  agree.textContent = verb;
  Object.assign(otherwise, { hidden: !other, textContent: other?.verb });
  dialog.onsubmit = async (event) => {
    event.preventDefault();
    agree.disabled = otherwise.disabled = true;
    try {
      await (event.submitter === otherwise ? other.act : act)(reply.value);
      dialog.close();
    } catch (error) {
      say("objection", error.message);
    }
    agree.disabled = otherwise.disabled = false;
  };
  dialog.showModal();
  reply.select();
}
