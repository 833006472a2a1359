import numpy as np
import toy

from ebll_ros.images.png import to_png
from ebll_ros.jobs.job import State
from ebll_ros.sources.scenes import MarkedScene, TrueBox


def pictures_of(robot, thing):
    views = {to_png(toy.picture(thing, view)) for view in range(10)}
    return [x for x in robot.store.path.rglob("*") if x.is_file() and x.read_bytes() in views]


def test_no_version_keeps_a_forgotten_labels_pictures_and_a_rollback_does_without(taught, caplog):
    taught.registry.rename("cup", "face")
    taught.teach("hall", {"face": 1, "key": 4})
    assert pictures_of(taught, 1)
    taught.registry.forget("face")
    assert not pictures_of(taught, 1) and pictures_of(taught, 2)
    taught.registry.rollback(5)
    assert toy.answers(taught.store, [1]) == ["cup"]
    status = taught.teach("shelf", {"hat": 5})
    assert status.trained_version and not status.warnings and "DAMAGED" not in caplog.text


def test_a_waiting_job_loses_the_labels_frames_and_trains_the_rest(taught):
    taught.scheduler.training_queue.paused.set()
    both = taught.start("hall", {"face": 6, "key": 4}, State.PAUSED)
    alone = taught.start("face", {"face": 6}, State.QUEUED)
    taught.registry.forget("face")
    assert not pictures_of(taught, 6)
    alone.done.wait()
    assert "forgotten" in alone.status.message
    taught.finish()
    assert both.status.trained_version and toy.answers(taught.store, [4]) == ["key"]


def test_a_kept_scene_loses_the_label_and_keeps_the_rest(taught):
    boxes = TrueBox(label="cup", box=(0, 0, 32, 32)), TrueBox(label="pen", box=(32, 0, 32, 32))
    pixels = np.hstack([toy.picture(1), toy.picture(3)])
    taught.registry.keep_scenes([MarkedScene("desk", pixels, boxes)], [])
    taught.registry.forget("cup")
    (scene,), _ = taught.registry.scenes.read()
    after = taught.registry.scenes.pixels(scene)
    assert scene.boxes == boxes[1:] and len(list(taught.store.scenes.glob("images/*"))) == 1
    assert after[:, :30].std() < 2 < 30 < after[:, 32:].std()
