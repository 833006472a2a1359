import json

import exports
import numpy as np
import pytest
from exports import Shot, put
from PIL import Image
from pycocotools import mask as rle

from ebll_ros import limits
from ebll_ros.errors import EbllError
from ebll_ros.jobs.requests import from_source
from ebll_ros.sources.annotated.dataset import name_of
from ebll_ros.sources.annotated.scenes import scenes_in
from ebll_ros.sources.folders.datasets import read_dataset
from ebll_ros.sources.frames import open_source

BLANK = np.zeros((60, 80, 3), np.uint8)
MUG, BANANA = ("mug", (10, 20, 30, 16)), ("Bananë", (50, 4, 20, 40))
TRAIN = [Shot("train", "1", BLANK, [MUG, BANANA]), Shot("train", "2", BLANK, [BANANA])]
HELD_OUT = [Shot("valid", "1", BLANK, [("mug", (0, 0, 9, 9))]), Shot("valid", "2", BLANK, [])]
ONE = [Shot("train", "1", BLANK, [MUG])]
TRIANGLE = [10, 20, 40, 20, 10, 36]
"""The top left half of the mug's box."""


def frames(path, **options):
    return list(from_source(path, task="a", **options).frames)


def taught(path, **options):
    return [(x.annotation.label, x.marked and x.marked.box) for x in frames(path, **options)]


def scored(path):
    return [[(x.label, x.box) for x in scene.boxes] for scene in scenes_in(path).scenes()]


def coco_with(root, pixels=BLANK, info="", **annotation):
    content = exports.coco(ONE, ["mug"], info=info)
    content["annotations"][0] |= annotation
    put(root / "images/1.jpg", pixels)
    return put(root / "result.json", content)


def yolo_with(root, rows, config="names: [mug]"):
    put(root / "images/1.jpg", BLANK)
    put(root / "labels/1.txt", rows)
    put(root / "data.yaml", config)


def voc_with(root, more):
    put(root / "JPEGImages/1.jpg", BLANK)
    put(root / "Annotations/1.xml", exports.voc(ONE[0], more))


def triangle_mask():
    rows, columns = np.mgrid[:60, :80]
    return (columns >= 10) & (rows >= 20) & ((columns - 10) / 30 + (rows - 20) / 16 < 1)


def assert_is_the_triangle(frame):
    outline = frame.marked.outline
    assert (frame.annotation.label, frame.marked.box) == MUG
    assert outline.mean() == pytest.approx(0.5, abs=0.06)
    assert outline[1, 1] and not outline[-2, -2]


@pytest.mark.parametrize("export", exports.WITH_SPLITS)
def test_train_is_taught_and_the_held_out_split_is_scored(tmp_path, export):
    export(tmp_path, TRAIN + HELD_OUT)
    request = from_source(tmp_path, task="a")
    found = [(x.annotation.label, x.marked.box, x.marked.others) for x in request.frames]
    assert found == [(*MUG, (BANANA[1],)), (*BANANA, (MUG[1],)), (*BANANA, ())]
    assert (request.total, request.skipped) == (3, [])
    assert scored(tmp_path) == [each.objects for each in HELD_OUT]
    assert scenes_in(tmp_path).notes() == []
    assert open_source(tmp_path, label="any").total == 4


@pytest.mark.parametrize("export", exports.WITHOUT_SPLITS)
def test_a_set_with_no_splits_is_used_whole_even_inside_another_folder(tmp_path, export):
    export(tmp_path / "project-1", TRAIN)
    put(tmp_path / "__MACOSX/project-1/images/._1.jpg", "")
    assert taught(tmp_path) == [MUG, BANANA, BANANA]
    assert scored(tmp_path) == [each.objects for each in TRAIN]
    assert "no test or validation split" in scenes_in(tmp_path).notes()[0]


def test_one_split_or_file_may_be_given_and_test_comes_before_validation(tmp_path):
    shots = [*TRAIN, *HELD_OUT, Shot("test", "1", BLANK, [MUG])]
    exports.roboflow_yolo(tmp_path / "yolo", shots)
    exports.cvat_coco(tmp_path / "coco", shots)
    assert scored(tmp_path / "yolo") == scored(tmp_path / "coco") == [[MUG]]
    for part in ("yolo/valid", "coco/annotations/instances_Valid.json"):
        assert taught(tmp_path / part) == HELD_OUT[0].objects
        assert scored(tmp_path / part) == [each.objects for each in HELD_OUT]
        assert name_of(tmp_path / part) == part[:4]
    assert taught(tmp_path / "yolo/data.yaml", label="thing")[1] == ("thing", BANANA[1])


def test_polygons_and_masks_give_outlines(tmp_path):
    packed = rle.encode(np.asfortranarray(triangle_mask().astype(np.uint8)))
    changes = np.flatnonzero(np.diff(triangle_mask().T.ravel())) + 1
    runs = {"size": [60, 80], "counts": np.diff([0, *changes, 60 * 80]).tolist()}
    coco_with(tmp_path / "polygon", segmentation=[TRIANGLE])
    coco_with(tmp_path / "packed", segmentation=packed | {"counts": packed["counts"].decode()})
    coco_with(tmp_path / "cvat", segmentation=runs, iscrowd=1, attributes={"occluded": False})
    shares = (np.reshape(TRIANGLE, (3, 2)) / (80, 60)).ravel()
    yolo_with(tmp_path / "yolo", " ".join(map(str, [0, *shares])))
    tags = [f"{axis}{number}" for number in (1, 2, 3) for axis in "xy"]
    points = "".join(f"<{tag}>{x}</{tag}>" for tag, x in zip(tags, TRIANGLE, strict=True))
    voc_with(tmp_path / "roboflow", f"<polygon>{points}</polygon>")
    painted = triangle_mask()[..., None] * np.array((128, 0, 0), np.uint8)
    voc_with(tmp_path / "voc", "")
    put(tmp_path / "masks/JPEGImages/1.jpg", BLANK)
    put(tmp_path / "masks/labelmap.txt", "# label:color_rgb\nbackground:0,0,0::\nmug:0,0,128::")
    put(tmp_path / "masks/SegmentationClass/1.png", painted[..., ::-1])
    for name in ("voc", "masks"):
        put(tmp_path / name / "SegmentationObject/1.png", painted)
    for folder in tmp_path.iterdir():
        (frame,) = frames(folder)
        assert_is_the_triangle(frame)


def test_an_oriented_box_is_turned_clockwise(tmp_path):
    coco_with(tmp_path / "coco", attributes={"rotation": 30.0})
    rotation = "<attribute><name>rotation</name><value>30</value></attribute>"
    voc_with(tmp_path / "voc", f"<attributes>{rotation}</attributes>")
    corners = np.array([(16.01, 13.57), (41.99, 28.57), (33.99, 42.43), (8.01, 27.43)]) / (80, 60)
    yolo_with(tmp_path / "yolo", " ".join(map(str, [0, *corners.ravel()])))
    for folder in tmp_path.iterdir():
        (frame,) = frames(folder)
        box, outline, _ = frame.marked
        assert box == (8, 14, 34, 28)
        assert outline[len(outline) // 10, len(outline) // 4]
        assert not outline[len(outline) // 10, -len(outline) // 4]


@pytest.mark.parametrize(
    ("rows", "config"),
    [
        ("\ufeff0.0\t0.3125  .466667 3.75e-1 0.266667 \r\n\r\n", "\ufeffnames:\r\n- mug\r\n"),
        ("0 0.3125 0.466667 0.375 0.266667 17", "names: [mug]"),
        ("0 0.3125 0.466667 0.375 0.266667 0.1 0.1 2 0.9 0.9 2", "kpt_shape: [2, 3]\nnames: [mug]"),
        ("3 .125 .3333 .5 .3333 .5 .6 .125 .6 .125 .3333", "names: {3: ' mug'}"),
    ],
    ids=["typed on Windows", "track", "keypoints", "box as a polygon"],
)
def test_other_forms_of_a_yolo_box(tmp_path, rows, config):
    yolo_with(tmp_path, rows, config)
    assert [(x.annotation.label, *x.marked[:2]) for x in frames(tmp_path)] == [(*MUG, None)]


def test_class_names_stay_text(tmp_path):
    yolo_with(tmp_path, "0 .5 .5 .5 .5\n1 .5 .5 .5 .5\n2 .5 .5 .5 .5", "names: [no, 007, unknown]")
    assert [label for label, _ in taught(tmp_path)] == ["no", "007"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_follow_a_photos_exif_rotation(tmp_path, orientation):
    def turned(root, pixels):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(pixels).save(root / "images/1.jpg", exif=exif, quality=100)
        (frame,) = frames(root)
        x, y, width, height = frame.marked.box
        bright = frame.pixels[..., 0] > 127
        assert bright[y : y + height, x : x + width].sum() == bright.sum()
        return frame

    # One tool ignores EXIF, and so gives the size and the places in the stored pixels.
    painted = np.dstack([triangle_mask() * np.uint8(255)] * 3)
    coco_with(tmp_path / "stored", segmentation=[TRIANGLE])
    first = turned(tmp_path / "stored", painted)
    x, y, width, height = box = first.marked.box
    outline = np.array(Image.fromarray(first.marked.outline).resize((width, height)))
    assert ((first.pixels[y : y + height, x : x + width, 0] > 127) == outline).mean() > 0.9
    # Label Studio gives that size too, but the places in the upright picture.
    coco_with(tmp_path / "studio", info={"contributor": "Label Studio"}, bbox=box)
    yolo_with(tmp_path / "yolo", exports.yolo_rows(Shot("", "", first.pixels, [("", box)]), [""]))
    assert {turned(tmp_path / x, painted).marked.box for x in ("studio", "yolo")} == {box}


def test_boxes_follow_a_resized_photo_but_not_one_that_was_turned(tmp_path):
    coco_with(tmp_path, BLANK[::2, ::2])
    assert taught(tmp_path) == [("mug", (5, 10, 15, 8))]
    coco_with(tmp_path, BLANK.swapaxes(0, 1))
    with pytest.raises(EbllError, match="has been turned since"):
        taught(tmp_path)


def test_an_outline_is_cut_to_the_picture_with_its_box(tmp_path):
    coco_with(tmp_path, segmentation=[[-40, 0, 40, 0, -40, 60]])
    (frame,) = frames(tmp_path)
    assert frame.marked.box == (0, 0, 40, 60)
    assert frame.marked.outline.mean() == pytest.approx(0.25, abs=0.02)


def test_crowds_and_difficult_objects_are_hidden_and_not_taught(tmp_path):
    exports.label_studio_coco(tmp_path / "coco", TRAIN[:1])
    content = json.loads((tmp_path / "coco/result.json").read_bytes())
    content["annotations"][1]["iscrowd"] = 1
    put(tmp_path / "coco/result.json", content)
    exports.label_studio_voc(tmp_path / "voc", TRAIN[:1])
    text = exports.voc(TRAIN[0]).replace("ë</name>", "ë</name><difficult>1</difficult>")
    put(tmp_path / "voc/Annotations/1.xml", text)
    for folder in tmp_path.iterdir():
        assert [x.marked for x in frames(folder)] == [(MUG[1], None, (BANANA[1],))]
        assert [x.difficult for x in next(scenes_in(folder).scenes()).boxes] == [False, True]


def test_empty_photos_teach_the_background_but_unannotated_ones_do_not(tmp_path):
    exports.label_studio_yolo(tmp_path, ONE + [Shot("", f"e{n}", BLANK, []) for n in range(3)])
    put(tmp_path / "images/new.jpg", BLANK)
    request = from_source(tmp_path, task="a")
    assert [x.annotation.background for x in request.frames] == [False, True, True, True]
    assert request.skipped == [(str(tmp_path / "images/new.jpg"), "It has no annotation.")]
    assert scored(tmp_path) == [[MUG], [], [], [], []]


@pytest.mark.parametrize("export", [exports.roboflow_yolo, exports.cvat_coco, exports.roboflow_voc])
def test_a_missing_photo_is_named_and_its_namesake_is_not_used(tmp_path, export):
    export(tmp_path, [*TRAIN, *HELD_OUT])
    next(x for x in tmp_path.rglob("1.jpg") if "train" in str(x.parts[-3:]).lower()).unlink()
    request = from_source(tmp_path, task="a")
    assert [x.marked.box for x in request.frames] == [BANANA[1]]
    assert ["missing" in reason for _, reason in request.skipped] == [True]
    assert scored(tmp_path) == [each.objects for each in HELD_OUT]


def test_a_path_cannot_lead_outside_the_folder(tmp_path):
    put(tmp_path / "1.jpg", BLANK)
    put(tmp_path / "set/result.json", exports.coco(ONE, ["mug"], folder="../"))
    with pytest.raises(EbllError, match=r"Export it with its images.*missing"):
        taught(tmp_path / "set")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labels/1.txt", "0 .5 .5 .1 .1\n4 .5 .5 .1 .1", r"1.txt, line 2: .* no name for class 4"),
        ("labels/1.txt", "0 25 28 30 16", "not pixels"),
        ("labels/1.txt", "0 0,5 0,5 0,1 0,1", "line 1: .*'0,5'"),
        ("labels/1.txt", "0 .5 .5 .1 .1\n0 .5 .5", "line 2: expected a class"),
        ("labels/1.txt", "0 .5 .5 .1 .1\n0 .5 .5 nan 1", "line 2: .* finite"),
        ("data.yaml", "nc: 1", "no names for their classes"),
        ("data.yaml", "names: [mug", "not valid YAML"),
        ("data.yaml", "names: [[mug]]", "needs `names`"),
        ("a.json", '{"images": [{"file_name": "1.jpg"', "a.json is not valid JSON"),
        ("a.json", exports.coco(ONE, ["mug"]) | {"categories": []}, "annotations/0: no category"),
        ("1.xml", "<annotation><object>", "1.xml is not in Pascal VOC's form"),
        ("1.xml", exports.voc(ONE[0]).replace("xmax", "right"), "has no bndbox/xmax"),
        ("labels/1.txt", "1 1 9 9 mug", "not those of a label called 'images'"),
    ],
)
def test_a_bad_file_says_what_is_wrong(tmp_path, name, content, cause):
    yolo_with(tmp_path, "0 .5 .5 .5 .5")
    put(tmp_path / name, content)
    with pytest.raises(EbllError, match=cause):
        taught(tmp_path)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with coco_with(tmp_path).open("ab") as file:
        file.truncate(limits.MAX_ANNOTATION_FILE_BYTES + 1)
    with pytest.raises(EbllError, match="larger than 128 MiB"):
        taught(tmp_path)


def test_no_command_takes_a_data_sets_folders_for_labels(tmp_path):
    exports.roboflow_voc(tmp_path, TRAIN)
    for read in (read_dataset, open_source):
        with pytest.raises(EbllError, match="is a Pascal VOC data set"):
            read(tmp_path)


def test_notes_beside_labelled_photos_make_no_data_set(tmp_path):
    put(tmp_path / "mug/1.jpg", BLANK)
    put(tmp_path / "mug/1.txt", "2 mugs on a desk")
    put(tmp_path / "mug/1.json", {"title": "1.jpg"})
    put(tmp_path / "classes.txt", "mug")
    assert taught(tmp_path) == [("mug", None)]
