from functools import cache

import lessons
import numpy as np
import pytest
import torch
from lessons import features, pictures, taught, untaught, update_for

from ebll_ros.errors import EbllError
from ebll_ros.images.drawn import object_name
from ebll_ros.methods import method_named
from ebll_ros.model.autoencoder import Encoder
from ebll_ros.model.head import Head
from ebll_ros.perception.decoder import LabelDecoder
from ebll_ros.progress import silent
from ebll_ros.readout.heads import head_logits
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.settings.training import METHODS, TrainingSettings
from ebll_ros.store.version import graph_key, network_key
from ebll_ros.training.feature_cache import FeatureCache
from ebll_ros.training.network import loop, measuring
from ebll_ros.training.network.split_backbone import SplitBackbone
from ebll_ros.training.network.views import Views
from ebll_ros.training.update import Update

HARD = {"epochs": 15, "learning_rate": 3e-3}


@pytest.fixture(scope="module")
def two_alone(tmp_path_factory):
    """Two tasks of one label each, with all that any method needs."""
    scratch = tmp_path_factory.mktemp("scratch")
    first = taught(untaught(), "first", [0], scratch, fisher_samples=32)
    return taught(first, "second", [1], scratch, fisher_samples=32)


def named(model, thing, **settings):
    embedding = features(model, pictures(thing, 20, seed=1)).embedding.numpy()
    answers = LabelDecoder(model, AnswerSettings(**settings)).name(embedding)
    return np.mean([answer.label == object_name(thing) for answer in answers])


def test_one_label_tasks_leave_distillation_code_loss_and_fisher_above_zero(two_alone, tmp_path):
    moved = taught(two_alone, "third", [2], tmp_path, method="finetune", **HARD)
    now, recorded = (features(model, pictures(2)) for model in (moved, two_alone))

    def penalty(method, **values):
        made = method_named(method)(two_alone, {}, TrainingSettings(**values))
        assert made.penalty(recorded, recorded) == pytest.approx(0, abs=1e-6)
        return made.penalty(now, recorded)

    assert penalty("lwf") > 1e-3
    assert penalty("ebll", distillation=0) > 1e-4
    first = taught(untaught(), "first", [0], tmp_path, fisher_samples=32)
    once, twice = (sum(map(np.sum, each.parts["fisher"].values())) for each in (first, two_alone))
    assert 0 < once < twice


def test_the_code_loss_holds_old_codes_where_lwf_lets_them_move(two_alone, tmp_path):
    def movement(method):
        after = taught(two_alone, "third", [2, 3], tmp_path, method=method, **HARD)
        total = 0
        for task, thing in ((1, 0), (2, 1)):
            encoder = Encoder.load(two_alone.parts[f"encoder.{task}"])
            old, new = (encoder(features(m, pictures(thing)).extracted) for m in (two_alone, after))
            total += float((old - new).square().sum())
        return total

    assert movement("ebll") < 0.7 * movement("lwf")


@pytest.fixture(scope="module")
def forgetting(tmp_path_factory):
    """How much worse the old head's loss is after a whole-network training with some settings."""
    scratch, whole = tmp_path_factory.mktemp("scratch"), {"recipe": "paper", "trained_stages": 4}
    old = taught(untaught(), "old", [0, 1, 2], scratch, fisher_samples=32, **whole | HARD)
    images, labels = [x for i in range(3) for x in pictures(i)], torch.arange(1, 4)

    def loss(model):
        outputs = features(model, images).output
        return float(Head.load(model.parts["head.1"]).loss(outputs, labels.repeat_interleave(12)))

    @cache
    def after(**values):
        settings = whole | HARD | {"fit_encoder": False, "fisher_samples": 0} | values
        return loss(taught(old, "new", [3, 4, 5], scratch, **settings)) - loss(old)

    return after


@pytest.mark.parametrize(
    "alone",
    [
        {"method": "lwf"},
        {"method": "ebll", "distillation": 0},
        {"method": "ewc"},
        {"method": "l2"},
    ],
    ids=["distillation", "code", "fisher", "l2"],
)
def test_each_term_by_itself_lessens_forgetting(forgetting, alone):
    assert forgetting(method="finetune") > 0.5
    assert forgetting(**alone) < forgetting(method="finetune") / 2


@pytest.mark.parametrize("method", ["ewc", "l2"])
def test_a_penalty_on_weights_holds_them(two_alone, tmp_path, method):
    def movement(**values):
        after = taught(two_alone, "third", [2], tmp_path, **HARD, **values).parts["network.3"]
        return sum(np.square(after[k] - v).sum() for k, v in two_alone.parts["network.3"].items())

    held = movement(method=method, ewc_lambda=1e8, l2_lambda=10)
    assert 0 < held < movement(method="finetune") / 2


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_one_label_and_keeps_the_old_ones(two_alone, tmp_path, method):
    model, update = update_for(two_alone, "third", [2], tmp_path, method=method)
    update.save(tmp_path / "update")
    after = Update.load(tmp_path / "update").apply(model)
    assert min(named(after, thing) for thing in range(3)) >= 0.7
    assert after.statistics.frames(3) == 12
    assert {"head.3", "encoder.3"} <= after.parts.keys()
    assert ("fisher.3" in after.parts) == (method == "ewc")
    assert (after.parts["fisher"] is two_alone.parts["fisher"]) == (method != "ewc")
    assert (network_key(after) == network_key(model)) == (method == "frozen")
    assert not update.notes


def test_a_network_that_has_nothing_to_gain_is_not_trained(tmp_path):
    _, update = update_for(untaught(), "one", [0], tmp_path, network_update="if_better")
    assert "stays as it was" in update.summary and "nothing to gain" in update.summary
    assert graph_key(update.apply(untaught())) == graph_key(untaught())
    assert {"head.1", "encoder.1"} <= update.parts.keys()


@pytest.mark.parametrize(("errors", "is_kept"), [(9, False), (8, True)])
def test_a_trained_network_is_kept_only_if_it_makes_fewer_errors(
    two_alone, tmp_path, monkeypatch, errors, is_kept
):
    def measure(samples, old, progress, stages=None):
        found = measuring.measure(samples, old, progress, stages)
        return found._replace(errors=errors if stages else 10)

    monkeypatch.setattr(loop, "measure", measure)
    model, update = update_for(two_alone, "t", [2], tmp_path, network_update="if_better", **HARD)
    assert f"{errors} of 4 validation views wrong, against 10 before" in update.summary
    assert (graph_key(update.apply(model)) != graph_key(model)) == is_kept
    if not is_kept:
        frozen = update_for(two_alone, "t", [2], tmp_path, method="frozen")[1]
        for name, array in frozen.parts["head.3"].items():
            np.testing.assert_array_equal(update.parts["head.3"][name], array)


def test_a_lesson_of_scenes_is_trained_on_its_pasted_objects(tmp_path):
    def outcome(seed):
        model, lesson = lessons.lesson_for(untaught(), "t", range(3))
        cutouts = lessons.cutouts_of(lesson, 1)
        # The frames differ, and only the cut-outs are the same.
        images = [x for thing in range(3) for x in pictures(thing, seed=seed)]
        lesson = lesson._replace(images=images, in_scenes=True, cutouts=cutouts)
        settings = TrainingSettings(network_update="always", mixed_precision=False, views=1)
        update = loop.learn(model, lesson, settings, silent, tmp_path)
        frozen = loop.learn(model, lesson, settings.with_method("frozen"), silent, tmp_path)
        # The head is fitted to the trained network's features.
        heads = (each.parts["head.1"]["weight"] for each in (update, frozen))
        assert not np.allclose(*heads, rtol=0.01)
        return graph_key(update.apply(model))

    assert graph_key(untaught()) != outcome(1) == outcome(2)


def test_a_stores_only_object_is_not_pasted_for_a_training_that_cannot_gain(tmp_path):
    model, lesson = lessons.lesson_for(untaught(), "t", [0])
    lesson, stages = lesson._replace(in_scenes=True, cutouts=lessons.cutouts_of(lesson, 1)), []
    update = loop.learn(model, lesson, TrainingSettings(), lambda x, *_: stages.append(x), tmp_path)
    assert "only one object" in update.summary and "pasting objects" not in stages
    assert graph_key(update.apply(model)) == graph_key(model)


def test_batch_norm_statistics_and_early_stages_never_move(two_alone):
    for stage in range(4):
        for name, before in untaught().parts[f"network.{stage}"].items():
            same = np.array_equal(before, two_alone.parts[f"network.{stage}"][name])
            assert same == (stage < 3 or "running" in name or "tracked" in name), name


def test_a_task_that_is_taught_again_keeps_its_head_for_earlier_labels(two_alone, tmp_path):
    after = taught(two_alone, "first", [2], tmp_path)
    assert after.parts["head.1"]["labels"].tolist() == [0, 1, 3]
    assert min(named(after, thing, task="first") for thing in (0, 2)) >= 0.7
    assert named(after, 1, task="first") == 0


def test_tasks_that_lack_a_part_are_named(tmp_path):
    bare = taught(untaught(), "bare", [0], tmp_path, fit_encoder=False)
    for method, part in (("ebll", "encoder"), ("ewc", "fisher")):
        (note,) = update_for(bare, "next", [1], tmp_path, method=method)[1].notes
        assert f"cannot fully protect 'bare': no {part}" in note
    assert not update_for(bare, "next", [1], tmp_path, method="lwf")[1].notes


@pytest.mark.parametrize(
    ("method", "samples", "expected"),
    [("ebll", -1, 0), ("ewc", -1, 32), ("ewc", 0, 0), ("l2", 5, 5)],
)
def test_a_frozen_second_attempt_fits_the_fisher_information_that_was_asked_for(
    method, samples, expected
):
    settings = TrainingSettings(method=method, fisher_samples=samples)
    assert settings.fisher_views() == settings.with_method("frozen").fisher_views() == expected


def test_background_alone_leaves_the_network_and_reads_as_unknown(two_alone, tmp_path):
    after = taught(two_alone, "room", [None], tmp_path)
    assert network_key(after) == network_key(two_alone)
    embedding = features(after, pictures(None, 20, seed=1)).embedding.numpy()
    assert (
        sum(answer.known for answer in LabelDecoder(after, AnswerSettings()).name(embedding)) <= 2
    )


def test_a_run_that_diverges_says_so(two_alone, tmp_path):
    with pytest.raises(EbllError, match="diverged"):
        taught(two_alone, "third", [2], tmp_path, learning_rate=10, epochs=50, trained_stages=4)


def test_autoencoders_pick_the_head_of_separate_tasks(two_alone, tmp_path):
    model = taught(untaught(), "first", [0, 1], tmp_path, method="ebll-separate")
    model = taught(model, "second", [2, 3], tmp_path, method="ebll-separate")
    assert np.mean([named(model, thing, pick_task=True) for thing in range(4)]) >= 0.6
    found, head = features(model, pictures(0)), model.parts["head.2"]
    assert np.abs(head["own.2.weight"]).sum() > 0
    expected = Head.load(head)(found.output)
    np.testing.assert_allclose(head_logits(head, found.embedding.numpy()), expected, atol=1e-3)
    with pytest.raises(EbllError, match="ebll-separate"):
        named(two_alone, 0, pick_task=True)


def test_the_papers_recipe_trains_old_heads_and_splits_at_the_last_stage(tmp_path):
    first = taught(untaught(split="last_stage"), "first", [0, 1], tmp_path, recipe="paper")
    _, update = update_for(first, "second", [2, 3], tmp_path, recipe="paper")
    assert {"network.2", "network.3"} <= update.parts.keys()
    assert not np.array_equal(update.parts["head.1"]["weight"], first.parts["head.1"]["weight"])


def test_methods_train_on_the_same_batches(two_alone, tmp_path):
    runs = ({"method": "lwf"}, {"method": "ebll", "alpha": 0})
    assert len({network_key(taught(two_alone, "t", [2], tmp_path, **x)) for x in runs}) == 1


def test_the_same_seed_gives_the_same_network(two_alone, tmp_path):
    keys = [network_key(taught(two_alone, "t", [2], tmp_path, seed=seed)) for seed in (1, 1, 2)]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("trained_stages", [1, 4])
def test_each_recorded_target_belongs_to_its_own_view(tmp_path, trained_stages):
    model, lesson = lessons.lesson_for(untaught(), "first", [0, 1])
    settings = TrainingSettings(views=3, mixed_precision=False, trained_stages=trained_stages)
    stages = SplitBackbone(model, settings)
    views = Views(stages, lesson, 5, settings, tmp_path, silent)
    rows = torch.randperm(len(views))
    for recorded, again in zip(views.features(rows), views.features(rows, stages), strict=True):
        torch.testing.assert_close(recorded, again, atol=1e-3, rtol=1e-3)
    plain = views.features(torch.arange(0, views.real, 3)).embedding.cpu()
    torch.testing.assert_close(
        plain, features(model, lesson.images).embedding, atol=1e-2, rtol=1e-2
    )
    assert not list(tmp_path.iterdir())


def test_the_feature_cache_gives_back_what_it_was_given(tmp_path):
    given = torch.randn(6, 3, 4, 5).bfloat16(), torch.randn(6, 0), torch.randn(6, 7)
    cache = FeatureCache(tmp_path)
    cache.append(*(each[:4] for each in given))
    cache.append(*(each[4:] for each in given))
    assert all(torch.equal(a, b[[5, 0, 2]]) for a, b in zip(cache[[5, 0, 2]], given, strict=True))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no NVIDIA GPU.")
@pytest.mark.parametrize("method", METHODS)
def test_training_in_mixed_precision_on_the_gpu(two_alone, tmp_path, method):
    after = taught(two_alone, "third", [2], tmp_path, method=method, mixed_precision=True)
    assert torch.cuda.max_memory_allocated() > 0
    assert min(named(after, thing) for thing in range(3)) >= 0.7
