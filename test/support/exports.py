"""Writes marked photos as Roboflow, CVAT, Label Studio and others lay their exports out."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image


class Shot(NamedTuple):
    """Each of `objects` is a label and a box: x, y, width and height."""

    split: str
    name: str
    pixels: np.ndarray
    objects: list


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path, quality=95)
    else:
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        path.write_text(text, encoding="utf-8")
    return path


def names_of(shots):
    return sorted({label for shot in shots for label, _ in shot.objects})


def by_split(shots):
    return {x.split: [each for each in shots if each.split == x.split] for x in shots}.items()


def yolo_rows(shot, names):
    height, width = shot.pixels.shape[:2]
    return "".join(
        f"{names.index(label)} {(x + w / 2) / width} {(y + h / 2) / height} "
        f"{w / width} {h / height}\n"
        for label, (x, y, w, h) in shot.objects
    )


def coco(shots, names, first_id=1, folder="", **more):
    images, annotations = [], []
    for number, shot in enumerate(shots):
        height, width = shot.pixels.shape[:2]
        name = f"{folder}{shot.name}.jpg"
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for label, box in shot.objects:
            ids = {"image_id": number, "category_id": first_id + names.index(label)}
            annotations.append(ids | {"bbox": list(box), "segmentation": [], "iscrowd": 0})
    categories = [{"id": first_id + i, "name": name} for i, name in enumerate(names)]
    return {"categories": categories, "images": images, "annotations": annotations, **more}


def voc(shot, more=""):
    height, width = shot.pixels.shape[:2]
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x}</xmin><xmax>{x + w}</xmax>"
        f"<ymin>{y}</ymin><ymax>{y + h}</ymax></bndbox>{more}</object>\n"
        for label, (x, y, w, h) in shot.objects
    )
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation>\n<filename>{shot.name}.jpg</filename>{size}\n{objects}</annotation>\n"


def roboflow_yolo(root, shots):
    names = names_of(shots)
    splits = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    put(root / "data.yaml", f"{splits}\nnc: {len(names)}\nnames: {names}\n")
    put(root / "README.roboflow.txt", "12 images\n")
    for x in shots:
        put(root / x.split / "images" / f"{x.name}.jpg", x.pixels)
        put(root / x.split / "labels" / f"{x.name}.txt", yolo_rows(x, names))


def roboflow_darknet(root, shots):
    names = names_of(shots)
    for x in shots:
        put(root / x.split / "_darknet.labels", "\n".join(names))
        put(root / x.split / f"{x.name}.jpg", x.pixels)
        put(root / x.split / f"{x.name}.txt", yolo_rows(x, names))


def roboflow_coco(root, shots):
    for split, own in by_split(shots):
        content = coco(own, names_of(shots))
        content["categories"].insert(0, {"id": 0, "name": "things-x7Yz", "supercategory": "none"})
        put(root / split / "_annotations.coco.json", content)
        for x in own:
            put(root / split / f"{x.name}.jpg", x.pixels)


def roboflow_voc(root, shots):
    for x in shots:
        put(root / x.split / f"{x.name}.jpg", x.pixels)
        put(root / x.split / f"{x.name}.xml", voc(x))


def cvat_darknet(root, shots):
    put(root / "obj.names", "\n".join(names_of(shots)) + "\n")
    for split, own in by_split(shots):
        folder = f"obj_{split}_data"
        put(root / f"{split}.txt", "".join(f"data/{folder}/{x.name}.jpg\n" for x in own))
        for x in own:
            put(root / folder / f"{x.name}.jpg", x.pixels)
            put(root / folder / f"{x.name}.txt", yolo_rows(x, names_of(shots)))


def cvat_coco(root, shots):
    for split, own in by_split(shots):
        put(root / f"annotations/instances_{split.title()}.json", coco(own, names_of(shots)))
        for x in own:
            put(root / "images" / split.title() / f"{x.name}.jpg", x.pixels)


def cvat_voc(root, shots):
    for split, own in by_split(shots):
        put(root / f"ImageSets/Main/{split}.txt", "".join(f"{split}{x.name}\n" for x in own))
        for x in own:
            put(root / f"JPEGImages/{split}{x.name}.jpg", x.pixels)
            put(root / f"Annotations/{split}{x.name}.xml", voc(x))


def ultralytics(root, shots):
    """Only its YAML file, written on another machine, says which folder is which split."""
    names = names_of(shots)
    folders = {"train": "monday", "valid": "tuesday", "test": "friday"}
    splits = "train: /content/set/images/monday\nval: [images/tuesday]\ntest: images\\friday\n"
    numbered = "".join(f"  {number}: {name}\n" for number, name in enumerate(names))
    put(root / "my set.yml", f"path: /content/set\n{splits}names:\n{numbered}")
    for x in shots:
        put(root / "images" / folders[x.split] / f"{x.name}.jpg", x.pixels)
        put(root / "labels" / folders[x.split] / f"{x.name}.txt", yolo_rows(x, names))


def label_studio_yolo(root, shots):
    put(root / "classes.txt", "\n".join(names_of(shots)) + "\n")
    put(root / "notes.json", {"categories": coco([], names_of(shots), 0)["categories"]})
    for x in shots:
        put(root / f"images/{x.name}.jpg", x.pixels)
        put(root / f"labels/{x.name}.txt", yolo_rows(x, names_of(shots)))


def label_studio_coco(root, shots):
    info = {"contributor": "Label Studio"}
    put(root / "result.json", coco(shots, names_of(shots), 0, "..\\..\\upload\\1\\", info=info))
    for x in shots:
        put(root / f"images/{x.name}.jpg", x.pixels)


def label_studio_voc(root, shots):
    for x in shots:
        put(root / f"images/{x.name}.jpg", x.pixels)
        put(root / f"Annotations/{x.name}.xml", voc(x))


WITH_SPLITS = (
    *(roboflow_yolo, roboflow_darknet, roboflow_coco, roboflow_voc),
    *(cvat_darknet, cvat_coco, cvat_voc, ultralytics),
)
WITHOUT_SPLITS = (label_studio_yolo, label_studio_coco, label_studio_voc)
