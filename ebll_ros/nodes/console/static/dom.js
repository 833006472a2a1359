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

// Asks for confirmation, then calls `act` with the typed text. If `act` fails, the dialog stays open.
export function confirmed({ question, consequence, verb, typed }, act) {
  const dialog = document.querySelector("dialog");
  const [reply, agree] = [byId("reply"), byId("agree")];
  byId("question").textContent = question;
  byId("consequence").textContent = consequence;
  byId("objection").textContent = "";
  byId("decline").onclick = () => dialog.close();
  Object.assign(reply, { hidden: typed === undefined, value: typed ?? "" });
  agree.textContent = verb;
  dialog.onsubmit = async (event) => {
    event.preventDefault();
    agree.disabled = true;
    try {
      await act(reply.value);
      dialog.close();
    } catch (error) {
      byId("objection").textContent = error.message;
    }
    agree.disabled = false;
  };
  dialog.showModal();
  reply.select();
}
