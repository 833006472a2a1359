// Saying what one object really is, that a name is wrong, or that all boxes are right.

import { ask } from "./api.js";
import { objects } from "./boxes.js";
import { confirmed, withSpelling } from "./dialog.js";
import { byId, counted, quoted } from "./dom.js";
import { chosenSource } from "./fleet.js";
import { showReport } from "./heatmap.js";
import { rename } from "./lists.js";
import { aimAt, region } from "./marks.js";

export function offerSceneChoices(labelsInView) {
  byId("reject").onclick = () => {
    const [box, source] = [region, chosenSource()];
    confirmed(
      {
        question: `Is there no taught object ${box ? "in the region" : "in the whole picture"}?`,
        consequence: "Whatever gets a name there will lose it. Keep it in view. A rollback undoes this.",
        losses: labelsInView().map((label) => `The name “${label}”, from what has it in this scene.`),
        verb: "None of mine",
      },
      () => ask("reject", { region: box, source }),
    );
  };
  byId("keep").onclick = offerKeeping;
}

// `wrong` is the name that the object has now, or "".
export function offerCorrection(aim, wrong) {
  const source = chosenSource();
  const boxNow = () => objects.find((each) => each.track === aim?.track)?.box ?? aim?.box;
  const first = boxNow();
  // The thing may move while the dialog is open.
  const reject = (label) => ask("reject", { label, region: boxNow() ?? first, source });
  const others = [
    first && { verb: `Just not “${wrong}”`, act: () => reject(wrong) },
    first && { verb: "None of mine", act: () => reject("") },
    { verb: `Rename “${wrong}”`, act: (typed) => rename(wrong, typed) },
  ];
  let cutout = null;
  confirmed(
    {
      question: wrong ? `This is not “${wrong}”. What is it?` : "What is this?",
      consequence: "Correct learns the bright part of this cut-out. If that is not the object, cancel and draw a box around it.",
      verb: "Correct",
      typed: "",
      suggests: true,
      others: wrong ? others.filter(Boolean) : [],
      prepare: async () => (cutout = await ask("cut_out", { aim, source })),
    },
    (typed) => {
      if (!cutout) throw new Error("There is no cut-out to learn. Cancel, and aim again.");
      return withSpelling(typed, async (label, distinct) => {
        await ask("correct", { label, distinct, cutout_id: cutout.id });
        aimAt(null);
      });
    },
  );
}

function offerKeeping() {
  const named = objects.filter((each) => each.label);
  const [boxes, source] = [named.map(({ label, box }) => [label, box]), chosenSource()];
  const names = quoted(named.map((each) => each.label), Infinity);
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
