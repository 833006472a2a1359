"""Small stores that many tests start from. Copy one before changing it."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from engine_fixtures import first_store, stored, untaught  # noqa: F401
from lessons import TINY, room_frames
from picture_fixtures import photos, scene  # noqa: F401

from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.job import Request, State
from ebll_ros.jobs.local import teach
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer


@pytest.fixture(scope="session")
def tiny_store(tmp_path_factory):
    """The path of a store with a small random network, which knows no label."""
    store = Store(tmp_path_factory.mktemp("tiny") / "store")
    with closing(Writer(store)) as writer:
        ModelRegistry(writer, TINY).create()
    return store.path


@pytest.fixture(scope="session")
def taught_store(tiny_store, tmp_path_factory):
    """As `tiny_store`, after the task "shapes": a red star (object 0) and a blue ring (1)."""
    store = Store(shutil.copytree(tiny_store, tmp_path_factory.mktemp("taught") / "store"))
    rng = np.random.default_rng(0)
    frames = [
        Frame(draw_object(index, rng, (160, 120)), "drawn", Annotation(object_name(index)))
        for index in (0, 1)
        for _ in range(40)
    ]
    assert teach(store, Request("shapes", frames, method="frozen"), {}).state == State.SUCCEEDED
    return store.path


@pytest.fixture(scope="session")
def room_store(tmp_path_factory):
    """The default network, downloaded, with quick versions of objects 0 to 2 in drawn room 0."""
    store = Store(tmp_path_factory.mktemp("rooms") / "store")
    request = Request("shapes", room_frames((0, 1, 2)), quick_only=True)
    assert teach(store, request, {}).state == State.SUCCEEDED
    return store.path


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs the optional package chromium")
    api = pytest.importorskip("playwright.sync_api", reason="needs the optional package playwright")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
