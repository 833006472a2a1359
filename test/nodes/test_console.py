"""The console in Chromium, on real nodes. Training is paused unless a test resumes it."""

import io
import json
import re
import shutil
import signal
import zipfile
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from console_page import (
    PHONE,
    card_of,
    drag,
    file_named,
    is_inside,
    post,
    press,
    reaches,
    sending,
    shows_live,
    spot,
    swipe,
    tabs,
    teach,
)
from console_process import console
from playwright.sync_api import expect

from ebll_ros.images.drawn import draw_object
from ebll_ros.images.png import to_png
from ebll_ros.jobs.job import State

TOKEN = "a-token-of-enough-length"
NAME = "<b>cup</b>"
FILES = "Photos, a video or a zip"


@pytest.fixture(scope="module")
def nodes(running, taught_store, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with running(taught_store, data_folders=[str(data)], frames=15, keep_versions=100) as robot:
        robot.data, robot.first, robot.lost_jobs = data, robot.store.pointer().live, set()
        yield robot


@pytest.fixture(scope="module")
def url(nodes):
    with console(nodes.stack, "--upload-limit-mb=2") as url:
        yield url


@pytest.fixture
def robot(nodes, url):
    """The nodes as they began: two labels, no job and no card."""
    client = nodes.client
    client.pause()
    client.cancel()
    nodes.until(lambda: all(x.ended or x.job_id in nodes.lost_jobs for x in client.jobs()))
    if nodes.store.pointer().live != nodes.first:
        client.rollback(nodes.first)
    nodes.serves(nodes.first)
    for job in client.jobs():
        post(url, "dismiss", job_id=job.job_id)
    return nodes


@pytest.fixture
def tab(robot, url, browser):
    with tabs(browser, url) as open_tab:
        yield open_tab


def views(index, count):
    """The same views in every run. `taught_store` was taught from those of object 0."""
    rng = np.random.default_rng(0)
    return [draw_object(index, rng, (160, 120)) for _ in range(count)]


def hold_still(robot, monkeypatch):
    """From now on each object has one view, with a camera's noise."""
    still = {index: views(index, 1)[0] for index in (0, 2)}
    noise = np.random.default_rng(0).integers
    monkeypatch.setattr(
        robot, "view", lambda i: still[i] ^ noise(2, size=(120, 160, 3), dtype="u1")
    )


def test_a_lesson_from_a_dragged_region_through_to_its_trained_version(robot, tab):
    page = tab()
    with robot.filming(2):
        expect(page.locator("#picture")).to_be_visible()
        press(page, "Fixed region")
        drag(page, spot(page, 0.5, 0.5), spot(page, 0.525, 0.525))
        expect(page.locator("#mark-refusal")).to_contain_text("4 x 3 pixels in the picture")
        drag(page, spot(page, 0.1, 0.05), spot(page, 0.9, 0.95))
        expect(page.locator("#looking")).to_contain_text("128 × 108 pixels at (16, 6)")
        expect(page.locator("#mark-refusal")).to_be_hidden()
        page.reload()
        expect(page.locator("#looking")).to_contain_text("128 × 108 pixels at (16, 6)")
        card = teach(page, NAME)
        reaches(card, "PAUSED")
        expect(page.locator("#answer")).to_have_text(NAME)
    press(page, "Resume")
    reaches(card, "SUCCEEDED")
    trained = robot.store.open_live()[0]
    assert (trained.manifest.origin.kind, trained.manifest.origin.method) == ("trained", "ebll")
    shows_live(page, trained.number)
    expect(card).to_contain_text(f"Version {trained.number} is live.")
    expect(page.locator("#labels li").first).to_contain_text(NAME)
    expect(page.locator("#heat")).to_contain_text(NAME)
    assert page.locator("b").count() == 0
    press(page, "Roll back")
    expect(page.locator("#losses li")).to_have_text([f"The training of “{NAME}”."])
    press(page.locator("dialog"), "Roll back")
    expect(card).to_contain_text(f"Version {trained.number} was live.")


@pytest.mark.slow
def test_roll_back_names_its_target_and_a_stale_dialog_changes_nothing(robot, tab):
    names = ["red star", "one", "two", "three"]
    one, two, three = (robot.client.rename(*names[i : i + 2]).version for i in range(3))
    page, other = tab(), tab()
    shows_live(page, three)
    press(page.locator("#versions li", has_text="to 'two'"), "Make live")
    expect(page.locator("#losses")).to_contain_text("Renamed 'two' to 'three'")
    press(page.locator("dialog"), "Make live")
    for each in (page, other):
        shows_live(each, two)
        press(each, "Roll back")
        expect(each.locator("#question")).to_have_text(
            f"Roll back from version {two} to version {one}?"
        )
    press(page.locator("dialog"), "Roll back")
    shows_live(other, one)
    press(other.locator("dialog"), "Roll back")
    expect(other.locator("#objection")).to_contain_text(f"version {one} is live now")
    assert robot.store.pointer().live == one


@pytest.mark.slow
def test_a_pause_shows_at_once_and_outlasts_its_lesson_in_plain_sight(robot, tab):
    page = tab()
    press(page, "Resume training")
    expect(page.locator("#paused")).to_be_hidden()
    robot.until(lambda: not robot.client.paused())
    press(page, "Pause training")
    expect(page.locator("#paused")).to_be_in_viewport()
    first, second = (robot.teach(index, trained=False) for index in (2, 3))
    # The second job waits behind the first, and never reports the pause itself.
    reaches(page.locator(".job").first, "PAUSED")
    assert robot.reaches(second, State.QUEUED)
    robot.client.cancel()
    robot.reaches(first, State.CANCELLED)
    page.reload()
    expect(page.locator("[data-state=CANCELLED]")).to_have_count(2)
    expect(page.locator("#paused")).to_be_in_viewport()


def test_a_wrong_answer_is_corrected_or_its_label_renamed(robot, tab, monkeypatch):
    hold_still(robot, monkeypatch)
    page = tab()
    dialog = page.locator("dialog")
    with robot.filming(2) as answers:
        robot.until(lambda: len(answers) > 15)
        press(page, "Wrong answer")
        expect(page.locator("#cutout")).to_be_visible()
        press(dialog, "Correct")
        expect(page.locator("#objection")).to_contain_text("The label is empty")
        dialog.get_by_label("New name").fill("cone")
        press(dialog, "Correct")
        expect(page.locator("#answer")).to_have_text("cone")
    with robot.filming(0):
        expect(page.locator("#answer")).to_have_text("red star")
        press(page, "Wrong answer")
        expect(dialog).to_contain_text("This is not “red star”")
        dialog.get_by_label("New name").fill("starfish")
        press(dialog, "Rename “red star”")
        expect(page.locator("#answer")).to_have_text("starfish")
    assert [each.name for each in robot.client.labels()] == ["starfish", "blue ring", "cone"]


@pytest.mark.slow
def test_a_refused_lesson_of_a_mislabelled_object_offers_to_rename_it(robot, tab, monkeypatch):
    hold_still(robot, monkeypatch)
    # The second lesson shows just what the first one's holdout shows, so the gate must refuse it.
    still = [robot.view(2) for _ in range(20)]
    lessons = ("wrong", views(2, 12) + still[:10], "PAUSED"), ("right", still[10:], "FAILED")
    page = tab()
    page.get_by_text("Options", exact=True).click()
    for label, pictures, state in lessons:
        photos = [file_named("photo.png", to_png(each)) for each in pictures]
        page.get_by_label(FILES).set_input_files(photos)
        reaches(card := teach(page, label), state)
    press(card, "Rename “wrong”")
    press(page.locator("dialog"), "Rename")
    expect(page.locator("#labels li").first).to_have_text(re.compile(r"^right\d+ framesRename"))
    expect(page.locator("#heat")).to_contain_text("right")
    expect(page.locator("#heat")).not_to_contain_text("wrong")
    assert robot.client.labels()[-1].tasks == ["right"]
    expect(card.get_by_text("If they are one object")).to_be_hidden()


@pytest.mark.slow
def test_cards_go_when_dismissed_or_outdated_and_the_picture_stays_where_it_is(robot, tab):
    page = tab()
    with robot.filming(None):
        expect(page.locator("#picture")).to_be_visible()
        place = page.locator("#stage").bounding_box()
        page.get_by_label("Name", exact=True).fill("half typed")
        press(page, "Nothing here")
        expect(page.locator("#losses")).to_contain_text("Nothing would be taught as “half typed”")
        press(page.locator("dialog"), "Teach as empty")
        reaches(background := card_of(page, "background"), "PAUSED")
        expect(page.get_by_label("Name", exact=True)).to_have_value("half typed")
        press(background, "Cancel")
        expect(page.locator("#losses")).to_contain_text("The frames of the task “background”")
        press(page.locator("dialog"), "Stop the job")
        (robot.data / "few").mkdir()
        (robot.data / "few" / "1.png").write_bytes(to_png(robot.view(2)))
        for label in "abcd":
            robot.reaches(robot.client.teach(label, source="few"), State.FAILED)
        expect(page.locator("[data-state=FAILED]", has_text="Too few frames")).to_have_count(4)
        reaches(background, "CANCELLED")
        expect(page.locator("#picture")).to_be_visible()
        page.evaluate("scrollTo(0, 0)")
        assert page.locator("#stage").bounding_box() == place
    press(background, "Dismiss")
    expect(page.locator(".job")).to_have_count(4)
    again = robot.client.teach("a", source="few")
    robot.reaches(again, State.FAILED)
    expect(page.locator(".job .name")).to_have_text(["a", "d", "c", "b"])


@pytest.mark.slow
def test_a_killed_learner_and_a_stopped_camera_are_explained(robot, tab):
    page = tab()
    with robot.filming(2):
        ticket = robot.client.teach("endless", frames=5000)
        expect(card := card_of(page, "endless")).to_contain_text(re.compile("collecting: [1-9]"))
        expect(page.locator("#collecting")).to_contain_text("of 5000")
        robot.stack.stop("learner", how=signal.SIGKILL)
    try:
        # With no spool, the next learner cannot even report that the job has failed.
        shutil.rmtree(robot.store.spool / ticket.job_id)
        robot.lost_jobs.add(ticket.job_id)
        reaches(card, "INTERRUPTED")
        expect(page.locator("#trouble")).to_have_text("The learner is not running.")
    finally:
        robot.stack.start("learner")
    expect(page.locator("#no-picture")).to_contain_text("The camera sends no pictures. Check that")
    assert "xml" not in page.locator("#no-picture").inner_text().lower()
    reaches(card, "FAILED")
    expect(card).to_contain_text("this lesson was lost")
    expect(page.locator("#trouble")).to_be_hidden()
    expect(teach(page, "unseen")).to_have_count(0)
    expect(page.locator("#refusal")).to_contain_text("The camera sends no pictures")
    assert robot.client.jobs()[-1].job_id == ticket.job_id


def test_on_a_phone_a_swipe_scrolls_and_everything_can_be_read_and_pressed(robot, tab):
    robot.client.rename("red star", "red star with five points")
    page = tab(PHONE)
    with robot.filming(0):
        expect(page.locator("#guesses")).to_contain_text("red star with five points")
        cut = """[...document.querySelectorAll("#guesses .name")]
            .map((each) => each.scrollWidth > each.clientWidth)"""
        assert page.wait_for_function(f"() => {cut}.length && {cut}").json_value() == [False] * 2
        page.get_by_role("button", name="Fixed region").tap()
        swipe(page, spot(page, 0.25, 0.25), spot(page, 0.75, 0.75))
        expect(page.locator("#looking")).to_contain_text("80 × 60 pixels at (40, 30)")
        expect(page.locator("#answer")).to_be_visible()
        assert is_inside(page.locator("#answer"), page.locator("#stage"))
        swipe(page, spot(page, 0.4, 0.9), spot(page, 0.5, 0.1))
        page.wait_for_function("() => scrollY > 0")
    assert page.evaluate("import('./marks.js').then((x) => x.region)") == [40, 30, 80, 60]
    buttons = page.locator("button:visible:not(.caption)")
    assert min(buttons.evaluate_all("(all) => all.map((each) => each.offsetHeight)")) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_strictness_follows_the_slider_and_the_parameter(robot, tab, url, monkeypatch):
    hold_still(robot, monkeypatch)
    page = tab()
    with robot.filming(0):
        expect(page.locator("#strictness-value")).to_have_text("0.50")
        expect(page.locator("#answer")).to_have_text("red star")
        page.get_by_label("Strictness").fill("1")
        expect(page.locator("#answer")).to_have_text("unknown")
        page.reload()
        expect(page.locator("#strictness-value")).to_have_text("1.00")
    assert not robot.set("classifier", strictness=0.5)
    expect(page.get_by_label("Strictness")).to_have_value("0.5")
    assert post(url, "set_strictness", value=2) == 409


@pytest.mark.slow
def test_a_condition_a_method_and_several_labels_in_one_task(robot, tab):
    page = tab()
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Task", exact=True).fill("cellar things")
    page.get_by_label("Method").select_option("lwf")
    page.get_by_label("More labels follow").check()
    page.get_by_label("Condition").fill("cellar")
    with robot.filming(2):
        expect(page.locator("#picture")).to_be_visible()
        teach(page, "cone")
        expect(page.locator("#refusal")).to_contain_text("as in room=cellar, not as 'cellar'")
        page.get_by_label("Condition").fill("room=cellar, lamp=off")
        expect(page.locator("#chosen")).to_contain_text("lamp=off · lwf · more labels follow")
        reaches(teach(page, "cone"), "OPEN")
    (robot.data / "more" / "cross").mkdir(parents=True)
    for index in range(10):
        (robot.data / "more" / "cross" / f"{index}.png").write_bytes(to_png(robot.view(3)))
    page.get_by_label("Or a folder").fill("more")
    press(page, "Teach")
    expect(page.locator("#labels li", has_text="cellar things")).to_have_count(2)
    press(page, "Train now")
    reaches(page.locator(".job"), "PAUSED")
    assert robot.client.jobs()[-1].method == "lwf"
    expect(page.locator("#heat thead")).to_contain_text(re.compile("lamp.*room.*off.*cellar"))


@pytest.mark.slow
def test_uploaded_photos_and_videos_teach_and_are_not_left_behind(robot, tab, tmp_path):
    page, uploads = tab(), lambda: list(robot.data.glob(".*"))
    page.get_by_text("Options", exact=True).click()
    expect(page.locator("#limit")).to_contain_text("Up to 2 MB")
    odd = '../<b>é "x" %41.png'
    for files, refusal in (
        ([file_named("big.png", bytes(2_500_000))], "That is 3 MB"),
        ([file_named(odd, b"text")], f"^{re.escape(odd)}: It is not a JPEG.* one zip file.$"),
        ([file_named("a.MOV", b"1"), file_named("b.png", b"2")], "the video a.MOV by itself"),
        ([file_named("set.zip", b"text")], "^set.zip is damaged, or is not a zip file"),
    ):
        page.get_by_label(FILES).set_input_files(files)
        teach(page, "cone")
        expect(page.locator("#refusal")).to_contain_text(re.compile(refusal))
        assert not uploads()
    photos = [file_named("same name.png", to_png(robot.view(2))) for _ in range(12)]
    page.get_by_label(FILES).set_input_files([*photos, file_named(odd, b"text")])
    reaches(card := teach(page, "cone"), "PAUSED")
    expect(card).to_contain_text(f"Skipped {odd}:")
    robot.until(lambda: robot.client.jobs()[-1].frames_kept == 12)
    assert robot.client.labels()[-1].name == "cone"
    video = cv2.VideoWriter(str(tmp_path / "a.AVI"), cv2.VideoWriter_fourcc(*"MJPG"), 5, (160, 120))
    for each in views(3, 10):
        video.write(each[..., ::-1])
    video.release()
    page.get_by_label(FILES).set_input_files(tmp_path / "a.AVI")
    reaches(teach(page, "cross"), "PAUSED")
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for index, each in enumerate(views(4, 10)):
            archive.writestr(f"wrapper/杯子/{index}.png", to_png(each))
    page.get_by_label(FILES).set_input_files(file_named("kitchen.zip", packed.getvalue()))
    press(page, "Teach")
    expect(page.locator("#labels li").first).to_contain_text(re.compile("杯子.*kitchen"))
    robot.until(lambda: not uploads(), "the uploads to be deleted")
    assert page.locator("b").count() == 0


@pytest.mark.slow
def test_a_name_is_checked_first_and_the_keyboard_keeps_its_place(robot, tab):
    page = tab()
    name, dialog = page.get_by_label("Name", exact=True), page.locator("dialog")
    name.fill("Unknown")
    name.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("'Unknown' cannot be a label")
    expect(name).to_be_focused()
    name.fill("Red Star")
    expect(page.locator("#refusal")).to_be_hidden()
    with robot.filming(0):
        name.press("Enter")
        expect(page.locator("#question")).to_have_text("Is “Red Star” the same as “red star”?")
        press(dialog, "Yes, teach “red star”")
        reaches(card_of(page, "red star"), "PAUSED")
        expect(name).to_be_focused()
    with robot.filming(2):
        teach(page, "Red Star")
        press(dialog, "No, it is another object")
        reaches(card_of(page, "Red Star"), "PAUSED")
    rename = page.locator("#labels li").last.get_by_role("button", name="Rename")
    rename.press("Enter")
    page.keyboard.type("BLUE RING\n")
    expect(page.locator("#question")).to_contain_text("another object than “blue ring”?")
    page.keyboard.press("Enter")
    expect(page.locator("#labels .name")).to_have_text(["Red Star", "blue ring", "BLUE RING"])
    expect(rename).to_be_focused()


def test_nothing_here_asks_while_an_object_is_in_view_or_files_are_chosen(robot, tab, monkeypatch):
    hold_still(robot, monkeypatch)
    page, jobs = tab(), len(robot.client.jobs())
    with robot.filming(0):
        expect(page.locator("#answer")).to_have_text("red star")
        press(page, "Nothing here")
        expect(page.locator("#losses")).to_contain_text("The camera sees “red star”")
    press(page.locator("dialog"), "Cancel")
    page.get_by_text("Options", exact=True).click()
    page.get_by_label(FILES).set_input_files([file_named("a.png", to_png(robot.view(2)))] * 2)
    press(page, "Nothing here")
    expect(page.locator("#losses")).to_contain_text("the 2 chosen files would be taught as scenery")
    assert len(robot.client.jobs()) == jobs


@pytest.mark.slow
def test_one_lesson_is_undone_and_each_dialog_names_what_it_takes_away(robot, tab):
    for index in (2, 3):
        robot.teach(index, trained=False)
    first, second = (each.name for each in robot.client.labels()[2:])
    page = tab()
    dialog, losses = page.locator("dialog"), page.locator("#losses")
    press(page.locator("#lessons li", has_text=first), "Undo")
    expect(losses).to_contain_text(f"The label “{first}”, which no other lesson taught.")
    press(dialog, "Undo")
    expect(page.locator("#labels .name")).to_have_text([second, "blue ring", "red star"])
    expect(page.locator("#lessons .name")).to_have_text([second, "red star, blue ring"])
    shows_live(page, robot.store.pointer().live)
    rows = page.locator("#versions > li")
    for row, count in ((rows.first, 2), (rows.nth(1), 3)):
        press(row, "Lessons")
        expect(row.locator("li")).to_have_count(count)
    expect(rows.nth(1)).to_contain_text(f"The lesson of “{first}”")
    start = rows.filter(has=page.get_by_text(str(robot.first), exact=True))
    press(start, "Make live")
    expect(losses).to_contain_text(f"The label “{second}”.The lesson of “{second}”")
    expect(losses).to_contain_text(re.compile(f"in progress for .*“{second}”"))
    press(dialog, "Cancel")
    press(page.locator("#labels li").first, "Forget")
    expect(losses).to_contain_text(re.compile(f"“{second}”.* frames.*pictures"))


def test_the_server_holds_an_upload_to_its_limit(robot, url):
    name = f"upload?lesson={quote(json.dumps({'label': 'cone'}))}"
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    script = form | {"X-Requested-With": "fetch"}
    start = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'
    body = start + to_png(robot.view(2)) + bytes(2_000_000) + b"\r\n--x--\r\n"
    assert post(url, name, form, start) == 403
    assert post(url, name, script, body) == 409
    assert post(url, name, script, b"not multipart") == 400
    assert not list(robot.data.glob(".*"))


def test_other_sites_cannot_drive_it(robot, url):
    assert url.startswith("http://127.0.0.1:")
    assert post(url, "labels") == 200
    assert post(url, "forget", {"Origin": "http://other.example"}, label="red star") == 403
    assert post(url, "forget", {"Host": "other.example"}, label="red star") == 403
    assert post(url, "forget", {"Content-Type": "text/plain"}, label="red star") == 415
    assert post(url, "forget", label=["red star"]) == 400
    assert post(url, "forget", label="absent") == 409
    assert "red star" in [each.name for each in robot.client.labels()]


def test_a_new_console_requires_its_token_and_deletes_what_a_killed_one_left(robot, browser):
    from ebll_ros.nodes.console.guard import token_for
    from ebll_ros.nodes.console.uploads import Upload

    assert token_for("localhost") == ""
    assert len(token_for("0.0.0.0")) >= 32
    in_use, left = Upload(robot.data), robot.data / ".console-upload-left"
    left.mkdir()
    (left / "1").write_bytes(to_png(robot.view(2)))
    with console(robot.stack, EBLL_CONSOLE_TOKEN=TOKEN) as url:
        assert url.endswith(f"#token={TOKEN}")
        assert post(url, "labels") == post(url, "labels", {"Authorization": "Bearer no"}) == 401
        assert post(url, "labels", {"Authorization": f"Bearer {TOKEN}"}) == 200
        with tabs(browser, url) as tab:
            page = tab()
            assert TOKEN not in page.url
            page.reload()
            expect(page.locator("#labels")).to_contain_text("red star")
            page.evaluate("sessionStorage.clear()")
            expect(page.locator("#trouble")).to_contain_text("with its #token")
            expect(page.locator("#live")).to_have_text("no connection")
        robot.until(lambda: not left.exists(), "the upload to be deleted")
    assert in_use.folder.exists()
    in_use.delete()


@pytest.mark.slow
def test_a_killed_classifier_is_named_and_so_is_the_strictness_that_it_lost(robot, tab):
    page = tab()
    expect(page.locator("#strictness-value")).to_have_text("0.50")
    page.get_by_label("Strictness").fill("0.7")
    expect(page.locator("#strictness-note")).to_contain_text("until the classifier restarts")
    page.wait_for_function("() => localStorage['strictness '].includes('0.7')")
    with sending(robot, lambda: views(0, 1)[0]):
        expect(page.locator("#answer")).to_be_visible()
        robot.stack.stop("classifier", how=signal.SIGKILL)
        try:
            expect(page.locator("#no-answers")).to_have_text("The classifier is not running.")
            expect(page.locator("#live")).to_have_class("tag bad")
            expect(page.locator("#picture")).to_be_visible()
        finally:
            robot.stack.start("classifier")
        expect(page.locator("#strictness-lost")).to_contain_text("went from 0.70 to 0.50")
        expect(page.locator("#live")).to_have_class("tag good")
    press(page, "Set 0.70 again")
    expect(page.locator("#strictness-value")).to_have_text("0.70")
    expect(page.locator("#strictness-lost")).to_be_hidden()
    assert not robot.set("classifier", strictness=0.5)


@pytest.mark.slow
def test_a_missing_manager_ends_each_wait_and_a_refused_request_is_never_sent(robot, tab, browser):
    page = tab()
    press(page.locator("#labels li").first, "Forget")
    robot.stack.stop("manager", how=signal.SIGKILL)
    try:
        press(page.locator("dialog"), "Forget")
        expect(page.locator("#objection")).to_have_text("The manager is not running.")
        expect(page.locator("#trouble")).to_have_text("The manager is not running.")
        with console(robot.stack) as late, tabs(browser, late) as late_tab:
            labels = late_tab(wait=False).locator("#labels")
            expect(labels).to_have_attribute("data-empty", re.compile("manager is not running"))
            robot.stack.start("manager")
            expect(labels.locator("li")).to_have_count(2)
    finally:
        if "manager" not in robot.stack.processes:
            robot.stack.start("manager")
    expect(page.locator("#trouble")).to_be_hidden()
    assert len(robot.client.labels()) == 2
