"""The main job from the command line, on a real network and with no nodes."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

from ebll_ros.cli.app import app
from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import draw_object
from ebll_ros.images.png import from_png, to_png
from ebll_ros.store.store import Store

EBLL = [sys.executable, "-m", "ebll_ros.cli.main"]
TINY = ["--set=backbone=test_resnet", "--set=weights=random", "--image-size=64"]
PLAIN = ["--set=engine=onnxruntime", "--set=precision=fp32"]
LABELS = ["007", "Bananë (ripe)"]


def ebll(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for split, count in (("train", 30), ("test", 5)):
        for index, label in enumerate(LABELS):
            (folder / split / label).mkdir(parents=True)
            for view in range(count):
                photo = to_png(draw_object(index, rng, (96, 72)))
                (folder / split / label / f"{view}.png").write_bytes(photo)
    (folder / "train/007/cut.png").write_bytes(photo[:100])
    return folder


@pytest.fixture(scope="module")
def lesson(data, tmp_path_factory):
    store = tmp_path_factory.mktemp("cli") / "new/store"
    command = [*EBLL, "teach", store, data / "train", "--task=shelf", "--json", *TINY]
    return store, subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def store(lesson, tmp_path):
    return shutil.copytree(lesson[0], tmp_path / "store")


def test_teach_makes_the_store_and_names_what_it_skipped(lesson):
    store, result = lesson
    assert result.returncode == 0, result.stderr
    status = json.loads(result.stdout)
    assert (status["state"], status["frames_kept"], status["quick_version"]) == ("SUCCEEDED", 60, 2)
    assert "cut.png" in result.stderr
    assert Store(store).open_live()[0].number > 2 and not list(Store(store).spool.iterdir())


def test_classify_and_report_agree(store, data, tmp_path):
    answers = lines(ebll("classify", store, data / "test", "--json", *PLAIN))
    assert list(answers[0])[:5] == ["source", "label", "score", "known", "version"]
    right = [each["label"] == each["source"].split("/")[-2] for each in answers]
    assert len(right) == 10 and sum(right) >= 8

    forms = "--html", tmp_path / "r.html", "--csv", tmp_path / "r.csv"
    (report,) = lines(ebll("report", store, "--data", data, "--json", *forms))
    assert (report["count"], report["accuracy"]) == (10, sum(right) / 10)
    with (tmp_path / "r.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) >= len(report["cells"])
    assert "shelf" in (tmp_path / "r.html").read_text()


def test_the_holdout_and_stress_reports(store):
    assert "shelf" in ebll("report", store).stdout
    (report,) = lines(ebll("report", store, "--stress", "--json"))
    simulated = [cell for cell in report["cells"] if cell["source"] == "simulated" and cell["task"]]
    assert [cell["count"] for cell in simulated] == [10] * 8


def test_a_bag_gives_the_answers_of_its_photos(store, data, tmp_path):
    ebll("bag", data / "test", tmp_path / "test.bag")
    recorded, photographed = (
        [
            (each["label"], each["score"])
            for each in lines(ebll("classify", store, path, "--json", *PLAIN))
        ]
        for path in (tmp_path / "test.bag", data / "test")
    )
    assert recorded == photographed


def test_a_cut_off_bag_changes_nothing(store, data, tmp_path):
    ebll("bag", data / "test", bag := tmp_path / "test.bag")
    os.truncate(bag, bag.stat().st_size // 2)
    before = Store(store).pointer()
    with pytest.raises(EbllError, match="cut off"):
        ebll("teach", store, bag, "--task=b")
    assert Store(store).pointer() == before


def test_damage_is_reported_and_the_last_good_version_answers(store, data):
    live = Store(store).pointer().live
    Store(store).manifest_file(live).write_text("{")
    result = ebll("classify", store, data / "test", "--json", *PLAIN)
    assert "STORE DAMAGED" in result.stderr and lines(result)[0]["version"] < live


@pytest.mark.slow
def test_an_export_gives_the_same_answers_on_another_robot(store, data, tmp_path):
    ebll("export", store, tmp_path / "robot.ebll")
    ebll("import", tmp_path / "other", tmp_path / "robot.ebll")
    here, there = (
        [
            each | {"version": 0}
            for each in lines(ebll("classify", path, data / "test", "--json", *PLAIN))
        ]
        for path in (store, tmp_path / "other")
    )
    assert here == there


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--method=eblll", "Did you mean 'ebll'"),
        ("--label= ", "label is empty"),
        ("--set=epoch=1", "Did you mean 'epochs'"),
        ("--image-size=96", "image_size 64, not 96"),
    ],
)
def test_bad_flags(store, data, flag, cause):
    with pytest.raises(EbllError, match=cause):
        ebll("teach", store, data / "train", "--task=b", flag)


@pytest.mark.parametrize(
    ("stop", "cue", "is_new"),
    [
        (signal.SIGINT, "starting", True),
        (signal.SIGINT, "collecting", False),
        (signal.SIGINT, "ebll: starting", False),
        (signal.SIGTERM, "ebll: starting", False),
    ],
)
def test_ctrl_c_leaves_no_traceback_or_child_and_keeps_a_whole_lesson(
    store, data, stop, cue, is_new
):
    path = store.with_name("new") if is_new else store
    command = [*EBLL, "teach", path, data / "train", "--task=b", *TINY]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        assert any(line.startswith(cue) for line in run.stderr)
        os.killpg(run.pid, stop)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode in (1, 130)
    assert not [
        each
        for each in psutil.process_iter(["cmdline"])
        if str(path) in (each.info["cmdline"] or ())
    ]
    waiting = list(Store(path).spool.glob("*"))
    assert all(list(job.glob("take-*.json")) for job in waiting)
    assert waiting or cue != "ebll: starting"
    assert is_new or Store(path).open_live()[1] == []


def test_12_bit_photos_get_the_answers_of_8_bit_ones_once_the_range_is_set(data, store, tmp_path):
    def scores(folder, *options):
        result = ebll("classify", store, folder, "--json", *PLAIN, *options)
        return [(each["label"], each["score"]) for each in lines(result)], result.stderr

    deep = shutil.copytree(data / "test", tmp_path / "deep")
    for path in deep.rglob("*.png"):
        path.write_bytes(to_png(from_png(path.read_bytes()).astype(np.uint16) * 16))
    assert "Set pixel_range" in scores(deep)[1]
    assert scores(deep, "--set=pixel_range=[0, 4095]") == scores(data / "test")
    ebll("teach", store, deep, "--task=shelf", "--quick-only", "--set=pixel_range=[0, 4095]")
    assert scores(deep) == scores(data / "test")
    assert "pixel_range" not in ebll("report", store, "--data", deep).stderr
