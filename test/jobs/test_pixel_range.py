"""The range of 16-bit images travels with a store's lessons."""

import cv2
import numpy as np
import toy

from ebll_ros.jobs.requests import from_source
from ebll_ros.store.archive import export_archive

TWELVE_BITS = [0, 4095]


def teach_12_bit_photos(robot, folder):
    for label, thing in (("cup", 1), ("bowl", 2)):
        (folder / label).mkdir(parents=True)
        for view in range(10):
            samples = toy.picture(thing, view)[..., ::-1].astype(np.uint16) * 16
            cv2.imwrite(str(folder / label / f"{view}.png"), samples)
    job, _ = robot.scheduler.start(from_source(folder, task="kitchen", store=robot.store))
    job.done.wait()
    return job.status


def test_a_lesson_with_no_range_is_told_to_set_one_and_not_to_add_light(robot, tmp_path):
    warnings = " ".join(teach_12_bit_photos(robot, tmp_path / "photos").warnings)
    assert warnings.count("Set pixel_range") == 1 and str(TWELVE_BITS) in warnings
    assert "add light" not in warnings


def test_the_range_goes_with_lessons_an_import_and_a_merge(new_robot, tmp_path):
    robot = new_robot(pixel_range=TWELVE_BITS)
    assert not teach_12_bit_photos(robot, tmp_path / "photos").warnings
    assert toy.answers(robot.store, [1, 2]) == ["cup", "bowl"]
    export_archive(robot.live(), tmp_path / "model.ebll")
    importer, merger = new_robot("importer"), new_robot("merger")
    for each in (importer, merger):
        toy.cache_graph(each.store, robot.live().model)
    importer.registry.import_model(tmp_path / "model.ebll")
    merger.registry.merge(robot.store.path)
    for each in (robot, importer, merger):
        assert each.store.pixel_range() == each.live().manifest.pixel_range == (0, 4095)


def test_a_new_range_is_one_version_which_a_rollback_undoes(taught):
    before = taught.live().number
    taught.registry.adopt_pixel_range()
    taught.values["pixel_range"] = TWELVE_BITS
    for _ in range(2):
        taught.registry.adopt_pixel_range()
    assert (taught.live().number, taught.store.pixel_range()) == (before + 1, (0, 4095))
    assert toy.answers(taught.store, [1, 3]) == ["cup", "pen"]
    taught.registry.rollback()
    assert taught.store.pixel_range() is None
