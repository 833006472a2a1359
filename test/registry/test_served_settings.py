"""The gate judges the answers that the classifier would publish, with its present settings."""

from dataclasses import replace

import numpy as np
import pytest
import toy


def spoil_head(update):
    """Gives task 1 a head that names every frame as label 1. The readout stays right."""
    head = {
        "labels": np.array([0, 1, 2]),
        "weight": np.zeros((3, toy.DIMENSION), np.float32),
        "bias": np.array([0, 9, 0], np.float32),
    }
    picker = {
        "encoder.weight": np.zeros((1, toy.DIMENSION), np.float32),
        "encoder.bias": np.zeros(1, np.float32),
        "decoder.weight": np.zeros((toy.DIMENSION, 1), np.float32),
        "decoder.bias": np.zeros(toy.DIMENSION, np.float32),
    }
    return replace(update, parts={**update.parts, "head.1": head, "picker.1": picker})


def without_head(update):
    """Until a task has a head, the readout answers for it."""
    parts = spoil_head(update).parts
    return replace(update, parts={name: parts[name] for name in parts if name != "head.1"})


@pytest.mark.parametrize(
    ("served", "accepted"),
    [({}, True), ({"task": "kitchen"}, False), ({"pick_task": True}, False), ({"task": "x"}, True)],
)
def test_a_ruined_head_is_refused_if_it_is_the_one_that_answers(new_robot, served, accepted):
    robot = new_robot(**served)
    for spoil in (without_head, spoil_head):
        job = toy.spooled(robot.store, toy.request("kitchen", {"cup": 1, "bowl": 2}, count=25))
        robot.registry.submit(job, "")
        toy.train(robot.store, job, spoil=spoil)
        decision = robot.registry.submit(job, "ebll")
    assert decision.accepted == accepted
    assert accepted or "no longer recognises 'bowl'" in decision.reason
