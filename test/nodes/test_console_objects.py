"""The console with boxes: aiming, correcting and cut-outs, in drawn rooms."""

import io
import re
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
from console_page import (
    PHONE,
    box_of,
    card_of,
    drag,
    file_named,
    is_inside,
    press,
    reaches,
    sending,
    spot,
    swipe,
    tabs,
    teach,
)
from console_process import console
from PIL import Image
from playwright.sync_api import expect

from ebll_ros.images.drawn_rooms import HEIGHT, WIDTH, Placement, Room
from ebll_ros.images.png import to_png

LONG_NAME = "ดาวสีแดง 红色的星星 लाल सितारा نجمة حمراء, with five points and a name that runs on"
# A red star at the right edge, a stranger at the left, and a blue ring between them.
SCENE = [
    Placement(0, (0.36, 0.24, 0.8)),
    Placement(6, (-0.33, -0.15, 0.8)),
    Placement(1, (0, 0.1, 0.8)),
]
VIEW = Room(2).view(SCENE, np.random.default_rng(1))
STAR, STRANGER, RING = VIEW.boxes


@pytest.fixture(scope="module")
def nodes(running, room_store):
    data = room_store.with_name("data")
    with (
        running(room_store, data_folders=[str(data)], frames=15, keep_versions=100) as robot,
        console(robot.stack) as robot.url,
    ):
        robot.first = robot.store.pointer().live
        yield robot


@pytest.fixture
def robot(nodes):
    """Training is paused, and the nodes know what they did at first."""
    nodes.client.pause()
    nodes.client.cancel()
    nodes.until(lambda: all(job.ended for job in nodes.client.jobs()))
    if nodes.store.pointer().live != nodes.first:
        nodes.client.rollback(nodes.first)
    nodes.serves(nodes.first)
    return nodes


@pytest.fixture
def tab(robot, browser):
    with tabs(browser, robot.url) as open_tab:
        yield open_tab


@contextmanager
def showing(robot, pixels=VIEW.pixels):
    with sending(robot, lambda: pixels):
        yield


def middle(page, box):
    return spot(page, (box.x + box.width / 2) / WIDTH, (box.y + box.height / 2) / HEIGHT)


def corners(page, box, picture="#stage"):
    x, y, width, height = box
    return [spot(page, (x + i * width) / WIDTH, (y + i * height) / HEIGHT, picture) for i in (0, 1)]


def caption(page, label):
    return page.locator(".caption", has=page.get_by_title(label, exact=True))


def is_boxed(page, label, box):
    """Waits until the page draws this label's box around the middle of `box`."""
    mark = page.locator(".box", has=page.get_by_title(label, exact=True)).locator(".mark")
    expect(mark).to_be_visible()
    at, drawn = middle(page, box), mark.bounding_box()
    return 0 < at["x"] - drawn["x"] < drawn["width"] and 0 < at["y"] - drawn["y"] < drawn["height"]


@pytest.mark.slow
def test_boxes_can_be_kept_or_rejected(robot, tab):
    page = tab()
    dialog = page.locator("dialog")
    with showing(robot, Room(2).holding(0, np.random.default_rng(1)).pixels[::2, ::2]):
        expect(page.locator(".caption")).to_contain_text("red star")
        press(page, "Keep scene")
        press(dialog, "Keep scene")
        expect(page.locator("#summary")).to_contain_text("In 1 kept scene, 1 of 1 objects")

        caption(page, "red star").press("Enter")
        press(dialog, "Just not “red star”")
        expect(page.locator("#objection")).to_contain_text("refused")
        press(dialog, "Cancel")
        robot.client.promote(robot.client.versions()[-1].version)
        expect(page.locator("#mistakes figure")).to_have_text("missed: red star")
        expect(page.locator(".box")).to_have_count(0)
        expect(page.locator("#answer")).to_have_text("unknown")
        assert robot.client.keep_scenes(remove=robot.client.keep_scenes()) == []
    page.close()
    robot.until(lambda: not robot.ros.node.count_subscribers("objects"), "no subscriber")


def test_a_phone_shows_the_picture_the_advice_and_large_cut_outs_together(robot, tab):
    page = tab(PHONE)
    with showing(robot, Room(2).holding(6, robot.rng).pixels[::2, ::2]):
        robot.client.teach("arrow", frames=1000)
        tile = page.locator("#cutouts img").first
        expect(page.locator("#advice")).to_contain_text("turn")
        for each in (page.locator("#picture"), page.locator("#advice"), tile):
            expect(each).to_be_in_viewport(ratio=0.99)
        assert box_of(tile)["width"] > 170
        assert len(re.findall(r"\bturn\b", page.locator("main").inner_text())) == 1


@pytest.mark.slow
@pytest.mark.parametrize("way", ["click", "box", "tap", "finger's box", "unknown thing"])
def test_an_object_away_from_the_middle_is_taught_by_aiming(robot, tab, way):
    page = tab(PHONE) if way in ("tap", "finger's box") else tab()
    with showing(robot):
        expect(caption(page, "red star")).to_be_visible()
        if way == "unknown thing":
            assert not robot.ros.node.count_subscribers("unknown_objects")
            press(page, "Unknown things")
            expect(page.locator(".box.unknown .mark").first).to_be_visible()
        if way == "box":
            drag(page, *corners(page, STRANGER))
        elif way == "finger's box":
            page.get_by_role("button", name="Draw box").tap()
            swipe(page, *corners(page, STRANGER))
        elif way == "tap":
            page.touchscreen.tap(**middle(page, STRANGER))
        else:
            page.mouse.click(**middle(page, STRANGER))
        words = {"click": "at (", "tap": "at (", "unknown thing": "in box #"}.get(way, " × ")
        expect(page.locator("#aimed")).to_contain_text(words)
        reaches(teach(page, "arrow"), "PAUSED")
        expect(page.locator("#aimed")).to_be_hidden()
        assert is_boxed(page, "arrow", STRANGER)
        assert is_boxed(page, "red star", STAR) and is_boxed(page, "blue ring", RING)
    page.close()
    robot.until(lambda: not robot.ros.node.count_subscribers("unknown_objects"), "no subscriber")


@pytest.mark.slow
def test_a_correction_learns_the_box_that_was_clicked_and_spares_the_right_label(robot, tab):
    # A star of another colour, which is taken for the red one.
    pixels = VIEW.pixels.copy()
    x, y, width, height = STAR
    part = pixels[y : y + height, x : x + width]
    part[(part[..., 0] > 150) & (part[..., 1] < 70)] = (230, 90, 30)
    page = tab()
    dialog = page.locator("dialog")
    with showing(robot, pixels):
        assert is_boxed(page, "red star", STAR) and is_boxed(page, "blue ring", RING)
        press(page, "Wrong answer")
        expect(page.locator("#mark-refusal")).to_have_text("Click the box that is wrong.")
        page.mouse.click(**middle(page, STAR))
        expect(page.locator("#question")).to_have_text("This is not “red star”. What is it?")
        expect(page.locator("#cutout")).to_be_visible()
        shown = np.asarray(Image.open(io.BytesIO(page.locator("#cutout").screenshot())), int)
        assert (np.abs(shown[..., :3] - (230, 90, 30)).max(2) < 30).mean() > 0.03
        dialog.get_by_label("New name").fill("orange star")
        press(dialog, "Correct")
        reaches(card := card_of(page, "orange star"), "PAUSED")
        assert is_boxed(page, "orange star", STAR) and is_boxed(page, "blue ring", RING)
        expect(card.get_by_role("button")).to_have_text(["Cancel"])
    with showing(robot):
        assert is_boxed(page, "red star", STAR)


@pytest.mark.slow
def test_a_long_name_in_several_scripts_stays_inside_a_phones_picture(robot, tab):
    robot.client.rename("red star", LONG_NAME)
    page = tab(PHONE)
    with showing(robot):
        expect(caption(page, LONG_NAME)).to_be_visible()
        assert is_inside(caption(page, LONG_NAME), page.locator("#stage"))
        page.touchscreen.tap(**middle(page, STAR))
        expect(page.locator("#cutout")).to_be_visible()
        for each in page.locator("dialog button").all():
            each.scroll_into_view_if_needed()
            assert is_inside(each, page.locator("dialog"))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


@pytest.mark.slow
def test_one_boxed_photo_joins_a_known_label_even_if_it_is_stored_sideways(robot, tab):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(VIEW.pixels)).save(photo := io.BytesIO(), "JPEG", exif=exif)
    frames = robot.client.labels()[0].frames
    page = tab()
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Photos, a video").set_input_files(file_named("a.jpg", photo.getvalue()))
    drag(page, *corners(page, STAR, "#photo-stage"))
    said = re.findall(r"\d+", page.locator("#photo-words").inner_text())
    assert list(map(int, said)) == pytest.approx([*STAR[2:], *STAR[:2]], abs=2)
    reaches(teach(page, "red star"), "PAUSED")
    assert robot.client.labels()[0].frames == frames + 1
    expect(page.locator("#photo")).to_be_hidden()


@pytest.mark.slow
def test_a_zipped_data_set_teaches_its_own_labels(robot, tab):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("export/classes.txt", "arrow\n")
        for index in range(8):
            view = Room(index).side_by_side([6], robot.rng)
            x, y, width, height = np.divide(view.boxes[0], (WIDTH, HEIGHT) * 2)
            row = f"0 {x + width / 2} {y + height / 2} {width} {height}"
            archive.writestr(f"export/images/{index}.png", to_png(view.pixels))
            archive.writestr(f"export/labels/{index}.txt", row)
    page = tab()
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Photos, a video").set_input_files(file_named("set.zip", packed.getvalue()))
    press(page, "Teach")
    expect(page.locator("#labels .name").first).to_have_text("arrow")
    with showing(robot):
        assert is_boxed(page, "arrow", STRANGER)


@pytest.mark.slow
def test_a_clicked_object_is_trained_with_the_segmenter(robot, tab):
    pytest.importorskip("transformers", reason="needs the optional package transformers")
    page = tab()
    with showing(robot):
        expect(caption(page, "red star")).to_be_visible()
        page.mouse.click(**middle(page, STRANGER))
        reaches(card := teach(page, "arrow"), "PAUSED")
    press(page, "Resume")
    expect(card).to_have_attribute("data-state", "SUCCEEDED", timeout=500_000)
    assert robot.store.open_live()[0].manifest.origin.kind == "trained"
    expect(card).not_to_contain_text("segmenter")
    with showing(robot):
        assert is_boxed(page, "arrow", STRANGER)
