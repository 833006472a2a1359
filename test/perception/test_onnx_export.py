import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import toy

from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.errors import EbllError
from ebll_ros.perception.onnx_export import export_onnx
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.scores import Scorer
from ebll_ros.readout.statistics import ClassStatistics
from ebll_ros.runtimes import import_onnxruntime
from ebll_ros.settings.serving import AnswerSettings


def test_the_exported_graph_answers_as_the_classifier_does(robot, tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.raises(EbllError, match="knows no label"):
        export_onnx(robot.store, robot.live(), path)
    robot.teach("kitchen", {"Bananë": 1, "": 2, "bowl": 3})
    export_onnx(robot.store, robot.live(), path)
    session = import_onnxruntime().InferenceSession(path)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    blends = [
        (share * toy.picture(thing, 99) + (1 - share) * toy.picture(7)).astype(np.uint8)
        for thing in (1, 2, 3)
        for share in (1, 0.85, 0.8, 0.7)
    ]
    scores, familiarity = session.run(None, {"images": np.stack(blends)})
    recognizer = Recognizer(robot.store, robot.live(), REFERENCE)
    answers = recognizer.recognise(np.stack(blends), AnswerSettings())
    np.testing.assert_allclose(familiarity, [each.familiarity for each in answers], atol=1e-3)
    assert 0 < (familiarity > 0.5).sum() < 8
    for row, answer in zip(scores, answers, strict=True):
        expected = {guess.label: guess.score for guess in answer.guesses}
        assert dict(zip(labels, row, strict=True)) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(EbllError, match="exists"):
        export_onnx(robot.store, robot.live(), path)


def test_the_adapter_takes_its_place_in_a_store_that_does_not_record_that(robot, tmp_path):
    robot.teach("kitchen", {"cup": 1, "bowl": 2})
    adapter = {"weight": np.eye(3, 2, dtype=np.float32) / 10, "bias": np.ones(2, np.float32)}
    model = robot.live().model
    model = replace(model, parts={**model.parts, PICTURE.adapter_part: adapter})
    images = np.stack([toy.picture(thing, view) for thing in (1, 2) for view in range(10)])
    outputs = Recognizer(robot.store, robot.live(), REFERENCE).engine.run(images)
    features = outputs.embedding_with(model.adapter(PICTURE))
    model = model.with_statistics(PICTURE, ClassStatistics.of(features, np.repeat([1, 2], 10)))
    assert model.readout(PICTURE).early != outputs.early
    export_onnx(robot.store, SimpleNamespace(model=model, number=9), tmp_path / "model.onnx")
    session = import_onnxruntime().InferenceSession(tmp_path / "model.onnx")
    expected = Scorer(model.readout(PICTURE), 0.5).answer(features, 1).familiarity
    np.testing.assert_allclose(session.run(None, {"images": images})[1], expected, atol=1e-3)
