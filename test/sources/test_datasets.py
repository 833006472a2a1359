import pytest

from ebll_ros.errors import EbllError
from ebll_ros.images.frame import Annotation, Level
from ebll_ros.sources.folders.curriculum import plan_curriculum, with_tasks
from ebll_ros.sources.folders.datasets import read_dataset, split_by_label

FACTORS = ["illumination", "occlusion", "pixel", "clutter"]
TWELVE = [f"{factor}-{level}" for factor in FACTORS for level in (1, 2, 3)]


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("openloris-segments", "{split}/{factor}/segment{segment}/cup/{task}.jpg"),
        ("openloris-factors", "img/{factor}/{split}/task{segment}/cup/{task}.jpg"),
        ("openloris-final", "{split}/task{number}/cup/{task}.jpg"),
    ],
)
def test_openloris_gives_tasks_and_conditions(photos, layout, pattern):
    names = [
        pattern.format(split=split, factor=task[:-2], segment=segment, number=number, task=task)
        for split in ("train", "test")
        for number, task in enumerate(TWELVE, start=1)
        for segment in (3 * int(task[-1]) - 2, 3 * int(task[-1]))
    ]
    dataset = read_dataset(photos(*names))
    assert (dataset.layout, dataset.tasks, dataset.skipped) == (layout, TWELVE, [])
    assert len(dataset.train) == len(dataset.test) == len(set(names)) / 2
    for role, split in [("teach", dataset.train), ("test", dataset.test)]:
        for path, annotation in split:
            level = Level(*path.stem.split("-"), "given")
            assert annotation == Annotation("cup", path.stem, (level,), role=role)


def test_batches_take_labels_from_their_tables(photos):
    folder = photos("train/batch10/a.jpg", "train/batch2/a.jpg", "validation/batch2/a.jpg")
    for batch in folder.glob("*/*"):
        (batch / "label.csv").write_text("file name,label\na.jpg,7\n")
    dataset = read_dataset(folder)
    assert (dataset.layout, dataset.tasks) == ("openloris-batches", ["batch2", "batch10"])
    assert [photo.annotation for photo in dataset.validation] == [
        Annotation("7", "batch2", role="test")
    ]
    assert plan_curriculum(dataset, matrix=False)[-1].test == dataset.validation


def test_a_users_own_task_folders_get_no_condition(photos):
    dataset = read_dataset(photos("train/task1/cup/a.jpg", "train/task2/pen/a.jpg", "docs/a.jpg"))
    assert [photo.annotation for photo in dataset.train] == [
        Annotation("cup", "task1"),
        Annotation("pen", "task2"),
    ]
    assert [source.split("/")[-1] for source, _ in dataset.skipped] == ["docs"]


def test_plain_splits(photos):
    names = "train/cup/a.jpg", "train/task1/a.jpg", "val/cup/a.jpg", "test/cup/a.jpg", "test/b.jpg"
    dataset = read_dataset(photos(*names))
    assert [photo.annotation for photo in dataset.train] == [Annotation("cup"), Annotation("task1")]
    assert [photo.annotation for photo in dataset.test] == [Annotation("cup", role="test")]
    assert (len(dataset.validation), dataset.tasks) == (1, [])
    assert [reason for _, reason in dataset.skipped] == ["It lies outside the LABEL/ folders."]


@pytest.mark.parametrize("name", ["a.jpg", "test/cup/a.jpg"])
def test_unknown_layout_says_what_was_expected(photos, name):
    with pytest.raises(EbllError, match="SPLIT/FACTOR/segmentN/LABEL/PHOTO"):
        read_dataset(photos(name))


def test_data_set_in_a_wrapping_folder_is_not_one_label(photos):
    folder = photos("set/train/cup/a.jpg", "set/test/cup/a.jpg")
    with pytest.raises(EbllError, match="photos/set is a whole data set"):
        read_dataset(folder)


def test_labels_are_divided_into_tasks(photos):
    names = [f"{split}/{label}/a.jpg" for split in ("train", "test") for label in "abcde"]
    dataset = read_dataset(photos(*names, "test/untaught/a.jpg", "train/_background/a.jpg"))

    def tasks(split):
        return {photo.annotation.label: photo.annotation.task[-1] for photo in split}

    ordered = split_by_label(dataset, 2, None)
    assert ordered.tasks == ["task-1", "task-2"]
    assert tasks(ordered.test) == dict(zip("abcde", "11122", strict=True))
    assert tasks(ordered.train) == {"": "1", **tasks(ordered.test)}
    assert "untaught" in ordered.skipped[0].source
    shuffled = split_by_label(dataset, 5, 1)
    assert shuffled == split_by_label(dataset, 5, 1) != split_by_label(dataset, 5, None)
    for count in (0, 6):
        with pytest.raises(EbllError, match="choose from 1 to 5"):
            split_by_label(dataset, count, None)


def test_a_layouts_own_tasks_can_be_cut_short(photos):
    names = [f"{split}/task{n}/cup/a.jpg" for split in ("train", "test") for n in (1, 2, 3)]
    dataset = read_dataset(photos(*names))
    assert with_tasks(dataset, None, None) == dataset
    stages = plan_curriculum(with_tasks(dataset, 2, None), matrix=True)
    counts = [(stage.task, len(stage.teach), len(stage.test)) for stage in stages]
    assert counts == [("task1", 1, 2), ("task2", 1, 2)]
    with pytest.raises(EbllError, match="has 3 tasks"):
        with_tasks(dataset, 4, None)
