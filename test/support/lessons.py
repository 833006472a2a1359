"""Lessons of drawn objects on a small random network, learned in this process."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from PIL import Image

from ebll_ros.images.drawn import draw_background, draw_object, object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.masks.cutouts import PlacedCutout
from ebll_ros.model.create import new_model
from ebll_ros.model.network import embedder
from ebll_ros.progress import silent
from ebll_ros.settings.model import ModelSettings
from ebll_ros.settings.training import TrainingSettings
from ebll_ros.training.network.loop import learn
from ebll_ros.training.update import Lesson

SIZE = 64
TINY = {"backbone": "test_resnet", "weights": "random", "image_size": SIZE}


@cache
def untaught(**values):
    return new_model(ModelSettings(**TINY | values))


def pictures(thing, count=12, seed=0):
    """Of a drawn object by its number, or of the background for None."""
    rng, size = np.random.default_rng([seed, thing or 0]), (SIZE, SIZE)
    if thing is None:
        return [draw_background(rng, size) for _ in range(count)]
    return [draw_object(thing, rng, size) for _ in range(count)]


def room_frames(things, count=10, room=0):
    """Whole frames of each object, held up in a drawn room."""
    rng, place = np.random.default_rng(room), Room(room)
    return [
        Frame(place.holding(thing, rng).pixels, "drawn", Annotation(object_name(thing)))
        for thing in things
        for _ in range(count)
    ]


def features(model, images):
    pixels = torch.tensor(np.stack(images)).permute(0, 3, 1, 2).float()
    network = embedder(model)
    pooled = network.run(pixels, 0, len(network.stages))[1]
    return network.features(pooled)._replace(embedding=network(pixels))


def lesson_for(model, task, things):
    catalog = model.catalog.taught(task, [object_name(i) for i in things if i is not None])
    ids = [0 if i is None else catalog.label_id(object_name(i)) for i in things]
    images = [picture for thing in things for picture in pictures(thing)]
    return replace(model, catalog=catalog), Lesson(
        catalog.task_id(task), images, np.repeat(ids, 12)
    )


def cutouts_of(lesson, origin):
    """The middle of each picture, which is where objects are drawn."""
    middle, cutouts = np.pad(np.ones((48, 48), bool), 8), {}
    for pixels, label in zip(lesson.images, lesson.labels.tolist(), strict=True):
        if label:
            cutout = PlacedCutout.of(pixels, middle)._replace(origin=origin)
            cutouts.setdefault(label, []).append(cutout)
    return cutouts


def update_for(model, task, things, scratch, in_scenes=False, **values):
    model, lesson = lesson_for(model, task, things)
    origin = 1 + round(model.statistics.counts.sum())
    lesson = lesson._replace(in_scenes=in_scenes, cutouts=cutouts_of(lesson, origin))
    settings = TrainingSettings(
        **{"mixed_precision": False, "views": 2, "epochs": 2, "network_update": "always"} | values
    )
    return model, learn(model, lesson, settings, silent, scratch)


def taught(model, task, things, scratch, **values):
    model, update = update_for(model, task, things, scratch, **values)
    return update.apply(model)


def write_photos(folder, things, count, seed=0):
    """As LABEL/ folders."""
    for thing in things:
        (folder / object_name(thing)).mkdir(parents=True)
        for index, pixels in enumerate(pictures(thing, count, seed)):
            Image.fromarray(pixels).save(folder / object_name(thing) / f"{index:03d}.png")
    return folder
