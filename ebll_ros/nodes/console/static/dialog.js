// The page's one dialog.

import { ask } from "./api.js";
import { byId, element, say, sentence } from "./dom.js";

const dialog = document.querySelector("dialog");
const [reply, agree] = ["reply", "agree"].map(byId);
// Counts the questions, so that a late reply to one does not touch the next.
let turn = 0;

// Asks for confirmation, then calls `act` with the typed text. If `act` fails, the dialog stays open.
// `others` are further choices, each with a `verb` and an `act`. `suggests` offers the known labels.
// `prepare` fetches what must be seen before agreeing: a `picture`, or `losses`, which are sentences
// under a `heading`.
export function confirmed({ question, consequence = "", verb, typed, suggests, others = [], losses, heading, prepare }, act) {
  const mine = ++turn;
  let isActing = false;
  let isPreparing = false;

  async function attempt(work) {
    say("objection", "");
    try {
      return (await work()) ?? true;
    } catch (error) {
      if (mine === turn) say("objection", error.message);
    }
  }

  // A disabled button would lose the focus.
  function showWaiting() {
    if (mine !== turn) return;
    agree.ariaDisabled = isActing || isPreparing;
    for (const each of byId("others").children) each.ariaDisabled = isActing;
    byId("waiting").hidden = !(isActing || isPreparing);
  }

  async function choose(chosen) {
    if (isActing) return;
    isActing = true;
    showWaiting();
    if ((await attempt(() => chosen(reply.value))) && mine === turn) dialog.close();
    isActing = false;
    showWaiting();
  }

  say("question", question);
  say("consequence", consequence);
  say("objection", "");
  say("agree", verb);
  showFacts({ losses, heading });
  Object.assign(reply, { hidden: typed === undefined, value: typed ?? "" });
  reply.setAttribute("list", suggests ? "names" : "");
  byId("others").replaceChildren(
    ...others.map((each) => element("button", { type: "button", onclick: () => choose(each.act) }, ...sentence(each.verb))),
  );
  byId("decline").onclick = () => dialog.close();
  dialog.onsubmit = (event) => {
    event.preventDefault();
    if (!isPreparing) choose(act);
  };
  if (prepare) {
    isPreparing = true;
    attempt(prepare).then((facts) => {
      if (facts && mine === turn) showFacts(facts);
      isPreparing = false;
      showWaiting();
    });
  }
  showWaiting();
  if (!dialog.open) {
    dialog.onclose = focusRestorer(document.activeElement);
    dialog.showModal();
  }
  (reply.hidden ? agree : reply).focus();
  reply.select();
}

// The browser gives the focus back to the opener, but its list may have been redrawn meanwhile.
function focusRestorer(opener) {
  const row = opener?.closest(".list > li");
  if (!row) return null;
  const list = row.parentElement;
  const place = [...row.querySelectorAll("button")].indexOf(opener);
  return () => {
    if (dialog.open || list.contains(document.activeElement)) return;
    const now = [...list.children].find((each) => each.key === row.key);
    (now?.querySelectorAll("button")[place] ?? list).focus({ preventScroll: true });
  };
}

function showFacts({ picture, losses = [], heading = "This takes away:" }) {
  Object.assign(byId("cutout"), { hidden: !picture }, picture && { src: picture });
  byId("losses").dataset.heading = heading;
  byId("losses").replaceChildren(...losses.map((each) => element("li", {}, ...sentence(each))));
}

// Calls `go` with the label to use, and whether it is distinct from a known one of like spelling.
export async function withSpelling(label, go) {
  const known = await ask("check_label", { label });
  if (!known) return go(label, false);
  confirmed(
    {
      question: `Is “${label.trim()}” the same as “${known}”?`,
      consequence: "One object under two names would compete with itself.",
      verb: `Yes, teach “${known}”`,
      others: [{ verb: "No, it is another object", act: () => go(label, true) }],
    },
    () => go(known, false),
  );
}
