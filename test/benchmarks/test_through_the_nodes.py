import json
import operator
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import lessons
import pytest
from PIL import Image

from ebll_bench.replay.photos import record_photos
from ebll_ros.errors import EbllError
from ebll_ros.progress import silent

ROOT = Path(__file__).parents[2]
QUICK = [f"--set={name}={value}" for name, value in (lessons.TINY | {"views": 2}).items()]


def ebll(*arguments, status=0):
    command = [sys.executable, "-m", "ebll_ros.cli.main", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr if status else json.loads(done.stdout)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two tasks in an OpenLORIS layout, of three objects each."""
    folder = tmp_path_factory.mktemp("conditions")
    for segment in (1, 4):
        for seed, (split, count) in enumerate((("train", 12), ("test", 5)), segment):
            place = folder / split / "clutter" / f"segment{segment}"
            lessons.write_photos(place, range(3), count, seed)
    return folder


@pytest.fixture(scope="module")
def bag(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("recorded") / "bag"
    ebll("bag", data, path, "--json")
    return path


def check_timing(timing):
    for each in timing.values():
        assert each["answered"] + each["dropped"] == each["frames"]
        if each["answered"]:
            assert 0 < each["p50_ms"] <= each["p95_ms"] <= each["p99_ms"] <= each["max_ms"]
    phases = [each for name, each in timing.items() if name != "all"]
    for count in ("frames", "answered", "dropped"):
        assert sum(each[count] for each in phases) == timing["all"][count]


def check_quantiles(times):
    assert 0 < times["p25_ms"] <= times["median_ms"] <= times["p75_ms"] <= times["p99_ms"]


@pytest.mark.slow
def test_a_lossless_replay_scores_each_test_photo_once_and_untaught_apart(data, tmp_path):
    plot, untaught = tmp_path / "timeline.png", lessons.write_photos(tmp_path / "new", (7, 8), 4)
    options = ["--lossless", "--plot", plot, "--untaught", untaught]
    result = ebll("bench", "replay", data, *options, "--json", *QUICK)
    assert [(each["task"], each["state"]) for each in result["lessons"]] == [
        ("clutter-1", "SUCCEEDED"),
        ("clutter-2", "SUCCEEDED"),
    ]
    assert [row["all"]["frames"] for row in result["matrix"]] == [30, 30]
    last = result["matrix"][-1]
    assert sum(each["named"] for each in last["tasks"].values()) == last["all"]["named"]
    assert result["final_accuracy"] == last["all"]["named"] / 30
    assert result["final_accuracy"] <= result["final_best_guess_accuracy"] > 0.7
    untaught = result["untaught"]
    assert (untaught["frames"], untaught["share_named"]) == (8, untaught["named"] / 8)
    gate, untrained = result["gate"], sum(not each["trained_version"] for each in result["lessons"])
    assert (gate["quick_judged"], gate["quick_refused"], gate["trained_judged"]) == (2, 0, 2)
    assert gate["trained_refused"] == len(gate["refusals"]) == untrained
    table = result["conditions"]
    assert table["equals_best_guesses"]
    cells = {(each["task"], each["level"]): each["manager_frames"] for each in table["cells"]}
    assert cells["clutter-1", "1"] == cells["clutter-2", "2"] == 15
    check_timing(result["timing"])
    assert sum(result["answers"].values()) == result["timing"]["all"]["frames"]
    assert Image.open(plot).width > 500


@pytest.mark.slow
def test_a_paced_replay_times_a_copy_of_a_store(bag, taught_store):
    before = (taught_store / "live.json").read_bytes()
    options = ["--no-teach", "--rate=60", "--set=engine=onnxruntime", "--set=precision=fp32"]
    result = ebll("bench", "replay", bag, "--store", taught_store, "--json", *options)
    timing = result["timing"]["all"]
    assert timing["frames"] == 132 > timing["dropped"]
    check_timing(result["timing"])
    assert sum(result["answers"].values()) == timing["answered"]
    assert result["cost"].keys() >= {"classifier", "learner", "manager"}
    assert (result["gate"]["quick_judged"], result["untaught"]) == (0, None)
    assert (taught_store / "live.json").read_bytes() == before


def test_untaught_that_the_data_teaches_are_refused(data, tmp_path):
    untaught = lessons.write_photos(tmp_path / "new", (0, 8), 1)
    with pytest.raises(EbllError, match="teaches 'red star'"):
        record_photos(data, tmp_path / "bag", None, False, untaught, silent)


def test_a_cut_off_bag_is_refused(bag, tmp_path):
    (tmp_path / "cut.db3").write_bytes(next(bag.glob("*.db3")).read_bytes()[:5000])
    assert "cut off" in ebll("bench", "replay", tmp_path / "cut.db3", status=1)


@pytest.fixture(scope="module")
def speed():
    return ebll("bench", "speed", "--quick", "--json", *QUICK)


def quotient(above, below):
    return pytest.approx(above / below, abs=0.0051)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_each_speed_ratio_is_a_quotient_of_the_published_medians(speed):
    for times in speed["latency"].values():
        check_quantiles(times)
    ms = {name: times["median_ms"] for name, times in speed["latency"].items()}
    peers = {name for name in ms if name.startswith(("onnxruntime", "openvino"))}
    assert speed["speedup_vs_torch_node"] == quotient(ms["torch"], ms["ours"])
    assert speed["speedup_vs_best_peer"] == quotient(min(map(ms.get, peers)), ms["ours"])
    assert speed["speedup_vs_best_peer"] <= speed["speedup_vs_best_accurate_peer"]
    assert speed["ratio_to_limit"] == quotient(ms["ours"], ms["bare_forward"] + ms["echo"])
    assert speed["ratio_to_bare_forward"] == quotient(ms["ours"], ms["bare_forward"])
    assert speed["ratio_with_1000_labels"] == quotient(ms["ours_1000_labels"], ms["ours"])
    assert sum(speed["stages_ms"].values()) == pytest.approx(ms["ours"], abs=0.03)
    # With one round, each ratio's range is the ratio itself.
    for name, (lowest, highest) in speed["range_over_rounds"].items():
        assert lowest == highest == pytest.approx(speed[name], rel=0.02, abs=0.011)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_each_installed_runtime_is_timed_in_its_own_int8_too(speed):
    installed = {
        "onnxruntime_int8": True,
        "openvino_int8": find_spec("openvino") and find_spec("nncf"),
    }
    for name, present in installed.items():
        assert (name in speed["latency"]) == (name not in speed["peers_left_out"]) == bool(present)
    for agreement in speed["int8_peers"].values():
        assert 0 < agreement["feature_error"] <= agreement["worst_feature_error"]
        assert 0.5 < agreement["same_best_guess"] <= 1


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_figures_of_teaching_load_and_launch_agree_with_their_parts(speed):
    busy, load, launch = (speed[k] for k in ("teaching_while_training", "under_load", "launch"))
    assert busy["training_throughout"] and [busy["worst_s"]] == busy["seconds"]
    for part in ("idle", "training"):
        check_quantiles(speed["objects"][part])
    for part in ("idle", "training", "swap"):
        check_quantiles(load[part])
        assert 0 <= load[part]["lost"] < load[part]["frames"]
    assert load["p99_ratio"] == quotient(load["training"]["p99_ms"], load["idle"]["p99_ms"])
    assert [launch["fastest_s"]] == [launch["median_s"]] == launch["seconds"]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_target_is_met_just_when_its_figure_is_within_its_bound(speed):
    comparisons = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
    for each in speed["targets"]:
        figure, holds = each["figure"], comparisons[each["comparison"]]
        assert each["met"] == (figure is not None and holds(figure, each["bound"]))
        assert each["target"] == f"{each['comparison']} {each['bound']:g}"
    assert len(speed["targets"]) == 18 - ("GPU" in speed["engine"])


@pytest.mark.slow
def test_a_short_soak_accounts_for_every_frame_and_every_byte():
    result = ebll("bench", "soak", "--minutes=0", "--lessons=6", "--rate=10", "--json", *QUICK)
    frames = result["frames"]
    assert frames["sent"] == frames["answered"] + frames["dropped"]
    assert frames["answered"] > 0
    assert frames["longest_gap_between_answers_s"] > 0
    check_quantiles(frames["latency"])
    assert result["swaps"] >= 6
    assert all(node["open_files"]["percent"] < 20 for node in result["nodes"].values())
    added = result["store"]["bytes_of_each_lesson"]
    assert len(added) == 6 - result["lessons_refused"] > 0
    for each in added:
        parts = [each[part] for part in ("holdout", "quick_version", "trained_version")]
        assert min(parts) > 0 and sum(parts) == each["blobs"]
    assert result["store"]["final_bytes"]["blobs"] > added[-1]["blobs"]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_small_fleet_agrees_after_faults():
    sizes = ["--robots=2", "--lessons=4", "--labels=8", "--rounds=1", "--replicas=4"]
    parts = [f"--only={each}" for each in ("faults", "delivery", "scale")]
    result = ebll("bench", "fleet", *sizes, *parts, "--json")
    assert (result["robots_in_agreement"], result["lessons_lost"]) == (2, 0)
    assert result["lessons_reported_live"] == 4 <= sum(result["faults"].values())
    assert 0 < result["quick_version_bytes"] < result["model_bytes"] / 10
    assert [row["replicas"] for row in result["scale"]["rows"]] == [0, 1, 2, 4]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_fleet_holds_on_a_lossy_link_a_late_network_and_a_discovery_server():
    result = ebll("bench", "fleet", "--only=lossy-link", "--only=discovery-server", "--json")
    assert result["lossy_link"]["lesson_at_3_percent_s"]
    assert result["lossy_link"]["heard_after_joining_s"] is not None
    assert result["discovery_server"]["found"]
