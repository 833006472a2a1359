// Saying that a box is wrong, or that all of them are right.

import { ask } from "./api.js";
import { button, byId, confirmed, counted } from "./dom.js";
import { chosenSource } from "./fleet.js";
import { showReport } from "./heatmap.js";
import { region } from "./region.js";

const IN_VIEW = "Keep it in view. It makes a new version, which a rollback undoes.";
let objects = [];
let offered = "";

export function offerMistakes() {
  byId("reject").onclick = () => {
    const [box, source] = [region, chosenSource()];
    confirmed(
      {
        question: `Is there no taught object ${box ? "in the region" : "in the whole picture"}?`,
        consequence: `Whatever gets a name there will lose it. ${IN_VIEW}`,
        verb: "None of mine",
      },
      () => ask("reject", { region: box, source }),
    );
  };
  byId("keep").onclick = offerKeeping;
}

// `found` is null while there is no picture.
export function showMistakeChoices(found) {
  objects = (found ?? []).map((each) => ({ ...each, box: each.box.map((x) => Math.max(0, Math.round(x))) }));
  byId("reject").disabled = byId("keep").disabled = !found;
  // The buttons are replaced only when the objects change, so that none goes from under a finger.
  const shown = JSON.stringify(objects.map(({ id, label }) => [id, label]));
  if (shown === offered) return;
  offered = shown;
  byId("reject-boxes").replaceChildren(
    ...objects.map(({ id, label }) => button(`#${id} is not ${label}`, () => offerRejection(id))),
  );
}

function offerRejection(id) {
  const source = chosenSource();
  const { label, box } = objects.find((each) => each.id === id);
  // The thing may move while the dialog is open.
  const now = () => objects.find((each) => each.id === id)?.box ?? box;
  confirmed(
    {
      question: `Box #${id} is not “${label}”?`,
      consequence: `If it is no other taught object either, choose None of mine. ${IN_VIEW}`,
      verb: `Not “${label}”`,
      other: { verb: "None of mine", act: () => ask("reject", { region: now(), source }) },
    },
    () => ask("reject", { label, region: now(), source }),
  );
}

function offerKeeping() {
  const [boxes, source] = [objects.map(({ label, box }) => [label, box]), chosenSource()];
  const names = boxes.map(([label]) => `“${label}”`).join(", ");
  confirmed(
    {
      question: `Does the picture show ${counted(boxes.length, "taught object")}${names && `: ${names}`}?`,
      consequence:
        "Hold the camera still. The picture is stored with these boxes as the right ones, and every " +
        "new version is checked on it. `ebll scenes` removes it.",
      verb: "Keep scene",
    },
    async () => {
      await ask("keep_view", { boxes, source });
      showReport("holdout");
    },
  );
}
