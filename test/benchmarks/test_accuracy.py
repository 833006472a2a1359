import json
import shutil

import lessons
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from ebll_bench.accuracy import trainer
from ebll_bench.accuracy.result import AccuracyResult
from ebll_bench.accuracy.run import training_settings
from ebll_bench.accuracy.sweep import compare
from ebll_bench.open_set import separation
from ebll_bench.paper.learner import Learner
from ebll_ros.cli.app import app
from ebll_ros.errors import EbllError

QUICK = lessons.TINY | {"views": 2, "fisher_samples": 2, "code_size": 8, "network_update": "always"}


def bench(*arguments, what="accuracy"):
    settings = [f"--set={name}={value}" for name, value in QUICK.items()]
    arguments = ["bench", what, *settings, *map(str, arguments)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def data_set(folder, things):
    lessons.write_photos(folder / "train", things, 15)
    lessons.write_photos(folder / "test", things, 6, seed=1)
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return data_set(tmp_path_factory.mktemp("data") / "shapes", range(4))


def result_of(**fields):
    blank = dict.fromkeys(("data", "tasks", "matrix", "task_known_matrix", "imagenet", "costs"), ())
    blank |= {"split": "", "method": "m", "seed": 0, "settings": {}, "test_photos": 1}
    blank |= dict.fromkeys((name for name in AccuracyResult.model_fields if "final" in name), 0)
    return AccuracyResult(**blank | fields)


@pytest.mark.parametrize("method", ["ebll", "ebll-separate", "joint", "duplicate"])
def test_one_object_with_the_final_accuracy_and_the_matrix(data, method):
    result = bench(data, "--method", method, "--tasks", 2, "--json")
    matrix = np.array(result["matrix"])
    assert matrix.shape == (1 if method == "joint" else 2, 2)
    assert result["final_accuracy"] == pytest.approx(matrix[-1].mean(), abs=1e-3)
    assert result["final_accuracy"] > 0.5
    assert min(result["task_known_matrix"][-1]) > 0.5
    assert all(min(cost["stored_bytes"], cost["peak_memory_mb"]) > 0 for cost in result["costs"])
    assert bool(result["final_accuracy_picked_by_autoencoders"]) == (method == "ebll-separate")
    if method != "joint":
        assert (matrix[0, 1], result["task_known_matrix"][0][1]) == (0, None)


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_result(data, tmp_path, monkeypatch):
    whole, learn, calls = bench(data, "--tasks", 2, "--json"), trainer.learn, []

    def interrupted(model, lesson, *rest):
        calls.append(lesson.task)
        if calls == [1, 2]:
            raise EbllError("stopped")
        return learn(model, lesson, *rest)

    monkeypatch.setattr(trainer, "learn", interrupted)
    with pytest.raises(EbllError, match="stopped"):
        bench(data, "--tasks", 2, "--resume", tmp_path)
    for _ in range(2):
        resumed = bench(data, "--tasks", 2, "--resume", tmp_path, "--json")
        assert resumed["matrix"] == whole["matrix"]
        assert resumed["costs"][1]["moved"] == whole["costs"][1]["moved"] != []
    assert calls == [1, 2, 2]


@pytest.mark.slow
def test_the_papers_protocol_with_a_sweep_and_a_plot(data, tmp_path):
    (tmp_path / "imagenet").mkdir()
    for index, pixels in enumerate(lessons.pictures(7, 8)):
        Image.fromarray(pixels).save(tmp_path / "imagenet" / f"{index:03d}_thing.jpg")
    other = data_set(tmp_path / "a $b$", (4, 5))
    options = [data, other, "--imagenet", tmp_path / "imagenet", "--resume", tmp_path / "runs"]
    options += ["--sweep", "method=frozen,ebll"]
    frozen, ebll = (each["runs"][0] for each in bench(*options, "--json")["variants"])
    assert frozen["points_lost"] == {"ImageNet": 0, "shapes": 0}
    assert (ebll["tasks"], len(ebll["imagenet"])) == (["shapes", "a $b$"], 3)
    assert ebll["costs"][0]["moved"][-1] > 0
    assert "frozen" in bench(*options, "--plot", tmp_path / "plot.png")
    assert Image.open(tmp_path / "plot.png").width > 500


@pytest.mark.slow
def test_the_papers_experiment_shares_the_first_task_and_resumes(data, tmp_path, monkeypatch):
    others = data_set(tmp_path / "b", (4, 5)), data_set(tmp_path / "c", (6, 7)) / "train"
    options = [data, *others, "--seeds=2", "--resume", tmp_path / "runs", "--set=epochs=2"]
    options += [f"--method={x}" for x in ("frozen", "lwf", "ebll", "ebll-separate", "ewc")]
    options += ["--set=trained_stages=1", "--set=alpha=10"]
    frozen, lwf, ebll, *_ = bench(*options, "--json", what="paper")["methods"]
    assert frozen["lost"] == {"mean": 0, "half_width": 0} and frozen["tasks"] == 3
    assert frozen["runs"][0]["accuracies"][0] == ebll["runs"][0]["accuracies"][0]
    assert frozen["old_before"]["mean"] > 50
    gap = ebll["lost"]["mean"] - lwf["lost"]["mean"]
    assert ebll["lost_against_lwf"]["mean"] == pytest.approx(gap)
    assert 0 < ebll["runs"][0]["moved"][-1] != lwf["runs"][0]["moved"][-1]
    monkeypatch.delattr(Learner, "learn")
    assert "After 3 tasks" in bench(*options, "--plot", tmp_path / "plot.png", what="paper")
    assert Image.open(tmp_path / "plot.png").width > 500


def test_an_openloris_layout_brings_its_own_tasks(tmp_path):
    for segment in (1, 4):
        for seed, split in enumerate(("train", "test")):
            lessons.write_photos(
                tmp_path / split / "clutter" / f"segment{segment}", (0, 1), 8, seed
            )
    result = bench(tmp_path, "--method=frozen", "--json")
    assert result["tasks"] == ["clutter-1", "clutter-2"]
    assert result["openloris"]["forward_transfer"] == result["matrix"][0][1] > 0.5


def test_validation_never_reads_the_test_photos(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    for path in (copy / "test").rglob("*.png"):
        path.write_bytes(b"not a picture")
    result = bench(copy, "--validation", "--method=frozen", "--tasks=1", "--json")
    assert (result["split"], result["test_photos"]) == ("validation", 20)


def test_bad_input_names_its_cause(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    lessons.write_photos(copy / "test", [4], 1)
    (tmp_path / "empty").mkdir()
    for arguments, cause in (
        ([copy], "tests 'pink heart', but has no such photos to teach"),
        ([tmp_path / "empty"], "Expected one of these layouts"),
        ([data / "train"], "no photos to test on"),
        ([data, "--method=jiont"], "Did you mean 'joint'"),
        ([data, "--sweep=epoch=1,2"], "Did you mean 'epochs'"),
        ([data, "--tasks=5"], "4 labels cannot make 5 tasks"),
        ([data, "--set=weights=absent"], "Cannot read the weights"),
        ([data, "--imagenet", data / "train"], "NNN_NAME.jpg"),
    ):
        with pytest.raises(EbllError, match=cause):
            bench(*arguments)


def test_the_references_always_train_the_network():
    updates = [training_settings(x, {}).network_update for x in ("joint", "duplicate", "ebll")]
    assert updates == ["always", "always", "if_better"]


def test_the_four_metrics_and_the_points_lost():
    matrix = [[0.9, 0.1, 0.2], [0.7, 0.8, 0.3], [0.5, 0.6, 1.0]]
    result = result_of(tasks=list("abc"), matrix=matrix, task_known_matrix=matrix)
    assert list(result.openloris.values()) == pytest.approx([0.75, 0.6, 0.2, 5.1 / 9])
    assert result.points_lost == {"a": 40, "b": 20}


def test_variants_are_paired_by_seed():
    accuracies = {"lwf": (0.5, 0.6, 0.7), "ebll": (0.51, 0.62, 0.73)}
    first, second = compare(
        [
            ({"method": method, "seed": seed}, result_of(final_accuracy=accuracy))
            for method in accuracies
            for seed, accuracy in enumerate(accuracies[method])
        ]
    )
    assert (first.name, first.difference_interval, second.name) == ("lwf", None, "ebll")
    assert second.difference_interval == pytest.approx((0.02 - 0.0248, 0.02 + 0.0248), abs=1e-4)


def test_separation_counts_ties_as_half(data):
    figures = separation(np.array([0.9, 0.6, 0.4]), np.array([0.4, 0.1]), 0.5)
    assert figures == pytest.approx([5.5 / 6, 0.5, 2 / 3, 1])
    assert bench(data, "--known=3", "--trials=2", "--json", what="unknown")["auroc"] > 0.5


@pytest.mark.slow
def test_the_gate_is_shown_each_kind_of_candidate(data):
    result = bench(data, "--tasks=2", "--json", what="gate")
    kinds, trials = result["kinds"], result["trials"]
    assert kinds["good"]["accepted"] == kinds["good quick"]["accepted"] == 2
    assert kinds["shuffled labels"]["refused"] > 0
    (lost,) = (each for each in trials if each["kind"] == "one object lost")
    # One of the four objects has a quarter of the test photos.
    assert lost["reached_gate"] and lost["points"] == pytest.approx(-25, abs=10)
    for count, reached in (("judged", True), ("failed_before_gate", False)):
        expected = sum(each["reached_gate"] == reached for each in trials)
        assert result["damaged"][count] + result["good"][count] == expected
