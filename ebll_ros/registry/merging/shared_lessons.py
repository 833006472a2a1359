"""Finds the lessons that two stores both hold, as after an earlier merge or a common backup."""

from ebll_ros.readout.contributions import Key
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.store.catalog import listed
from ebll_ros.store.contents import Contents
from ebll_ros.store.history import History, inseparable, keys_of
from ebll_ros.store.manifest import Manifest


def _labels(history: History) -> dict[Key, int]:
    """Each lesson's labels, by the keys that they have in every store."""
    return {(lesson.id, x.first_id): x.label for lesson in history for x in lesson.taught}


def shared_labels(ours: History, theirs: History) -> dict[int, int]:
    """From their label to ours, where the two come from one lesson, whatever their names are."""
    own = _labels(ours)
    return {x: own[key] for key, x in _labels(theirs).items() if key in own and x != BACKGROUND}


def repeated_lessons(theirs: Contents, ours: Manifest) -> tuple[set[Key], list[str]]:
    """Those of theirs that we hold or have undone, and sentences that say so."""
    own, labels = _labels(ours.history), _labels(theirs.history)
    held = {(key[0], label) for key, label in labels.items() if key in own}
    undone = {key for key in keys_of(theirs.history) if key[0] in ours.undone}
    notes = []
    for keys, cause in ((held, "this store holds already"), (undone, "this store has undone")):
        if count := len({lesson for lesson, _ in keys}):
            notes.append(f"Left out: {count} {'lessons' if count > 1 else 'lesson'} that {cause}.")
    apart = {each.key for each in theirs.model.memory.contributions.get(PICTURE, ())}
    stuck = inseparable(held | undone, theirs.history, apart)
    if stuck:
        names = listed([theirs.model.catalog.labels.get(x, "the background") for x in stuck])
        notes.append(f"So are their other lessons of {names}, which are not kept apart from those.")
    return held | undone | {key for key in keys_of(theirs.history) if key[1] in stuck}, notes


def joined_histories(ours: History, theirs: History) -> History:
    """Each store may hold some labels of one lesson."""
    lessons = {each.id: each for each in ours}
    for each in theirs:
        if own := lessons.get(each.id):
            lessons[each.id] = each.model_copy(update={"taught": own.taught + each.taught})
        else:
            lessons[each.id] = each
    return tuple(sorted(lessons.values(), key=lambda each: each.created))
