"""Checks a version from elsewhere, and gives its labels and tasks this store's IDs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from ebll_ros.errors import EbllError
from ebll_ros.evaluation.evaluator import Evaluator
from ebll_ros.images.png import from_png
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.perception.perception import LoadedModel, Observation, Perception
from ebll_ros.readout.cell_samples import unpacked
from ebll_ros.readout.statistics import BACKGROUND
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.archive import unpack_archive
from ebll_ros.store.blobs import Blobs
from ebll_ros.store.catalog import PRETRAINED_TASK, Catalog, listed
from ebll_ros.store.contents import Contents
from ebll_ros.store.label_parts import kind_of, label_of, label_part, task_of
from ebll_ros.store.manifest import Manifest, Origin
from ebll_ros.store.model_state import Arrays, is_finite
from ebll_ros.store.store import Store
from ebll_ros.store.version import model_of


def imported(path: Path, store: Store, known: Catalog, evaluator: Evaluator) -> Manifest:
    """Unpack the export at `path`. Names in `known` keep their IDs, and others get new ones."""
    foreign = unpack_archive(path, store.blobs)
    with blaming(path):
        contents = renumbered(Contents.of(foreign, store.blobs), known)
        draft = contents.stored_as(foreign, store.blobs)
        try_out(draft, store.blobs, evaluator)
    labels = draft.catalog.labels
    reason = f"Imported {len(labels)} labels from {path.name}."
    if labels and not draft.holdout:
        reason += (
            " The file has no holdout, so the gate cannot check them until they are taught again."
        )
    if known.labels:
        lost = [name for key, name in known.labels.items() if key not in labels]
        reason += f" They replace the {len(known.labels)} that were known"
        reason += f", of which {listed(lost)} {'are' if lost[1:] else 'is'} gone." if lost else "."
        reason += " A rollback undoes this, and `ebll merge` keeps the labels of both."
    return draft.model_copy(update={"origin": Origin(kind="import", reason=reason)})


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Around the first use of the model from `path`, whose content may be anything."""
    try:
        yield
    except (EbllError, SafetensorError, LookupError, ValueError, TypeError) as error:
        cause = error if isinstance(error, EbllError) else f"Its parts do not fit ({error!r})."
        raise EbllError(f"{path} cannot be used. {cause}") from error


def renumbered(contents: Contents, known: Catalog) -> Contents:
    """Names in `known` get their IDs there, and others get IDs that it has never used."""
    model = contents.model
    catalog, labels, tasks = known.replaced_by(model.catalog)
    labels[BACKGROUND], tasks[PRETRAINED_TASK] = BACKGROUND, PRETRAINED_TASK
    parts = {}
    for name, arrays in model.parts.items():
        owner, task = label_of(name), task_of(name)
        if owner is not None:
            name = label_part(labels[owner], kind_of(name))
        elif task is not None:
            name = f"{name.rpartition('.')[0]}.{tasks[task]}"
            if "labels" in arrays:
                # A head keeps its rows for forgotten labels, whose IDs must stay out of use too.
                for label in arrays["labels"].tolist():
                    if label > 0 and label not in labels:
                        labels[label] = catalog.next_label
                        catalog = catalog.model_copy(update={"next_label": catalog.next_label + 1})
                arrays = _relabelled(arrays, labels)
        parts[name] = arrays
    samples = tuple(
        sample.model_copy(update={"task": tasks[sample.task], "label": labels[sample.label]})
        for sample in contents.holdout
    )
    history = tuple(
        lesson.model_copy(
            update={
                # The task of a lesson's background may have gone with its labels.
                "task": tasks.get(lesson.task, PRETRAINED_TASK),
                "taught": tuple(
                    each.model_copy(update={"label": labels[each.label]}) for each in lesson.taught
                ),
            }
        )
        for lesson in contents.history
    )
    memory = model.memory.relabelled(labels)
    return Contents(replace(model, catalog=catalog, parts=parts, memory=memory), samples, history)


def _relabelled(arrays: Arrays, ids: dict[int, int]) -> Arrays:
    """A head with its labels renumbered. Negative IDs are ImageNet's classes, and stay."""
    labels = [old if old < 0 else ids[old] for old in arrays["labels"].tolist()]
    return {**arrays, "labels": np.array(labels, np.int64)}


def try_out(draft: Manifest, blobs: Blobs, evaluator: Evaluator) -> None:
    """Raises unless the version can be served."""
    model, size = model_of(draft, blobs), draft.architecture.image_size
    draft.architecture.check()
    if not is_finite(model):
        raise EbllError("Its weights are not finite.")
    if not set(model.catalog.labels) <= set(model.statistics.labels.tolist()):
        raise EbllError("It lists labels for which it has no statistics.")
    if any(from_png(blobs.get(each.image)).shape != (size, size, 3) for each in draft.holdout):
        raise EbllError("Its holdout is not of the network's size.")
    grey = np.full((size, size, 3), 128, np.uint8)
    engine = evaluator.engine(model)
    outputs = engine.run(grey[None])
    if not np.isfinite(outputs.embedding).all():
        raise EbllError("Its network gives features that are not finite.")
    for arrays in model.memory.cells.values():
        cells = unpacked(arrays).features
        if cells.shape[1:] != outputs.cells.shape[3:] or not np.isfinite(cells).all():
            raise EbllError("Its cells do not fit its network.")
    decoder = LabelDecoder(model, AnswerSettings())
    decoder.name(outputs.embedding_with(decoder.picture_adapter))
    loaded = LoadedModel(engine, decoder)
    _ = Perception().process(Observation(grey), loaded).objects
