import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from console_process import console
from playwright.sync_api import expect

from ebll_ros.images.drawn_rooms import Room

TOKEN = "a-token-of-enough-length"
NAME = "<b>cup</b>"


@pytest.fixture(scope="module")
def robot(running, taught_store):
    with running(taught_store) as robot:
        yield robot


def post(url, name, headers=(), **arguments):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        headers = {"Content-Type": "application/json", **dict(headers)}
        connection.request("POST", f"/api/{name}", json.dumps(arguments), headers)
        return connection.getresponse().status


def test_drag_teach_watch_and_roll_back_in_chromium(robot, browser):
    expect.set_options(timeout=120_000)
    page, requests, errors = browser.new_page(viewport={"width": 1280, "height": 900}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    with console(robot.stack) as url, robot.filming(2):
        page.goto(url)
        expect(page.locator("#picture")).to_be_visible()
        expect(page.locator("#labels li")).to_have_count(2)
        box = page.locator("#stage").bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.1, box["y"] + box["height"] * 0.05)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + box["height"] * 0.95)
        page.mouse.up()
        expect(page.locator("#looking")).to_contain_text("128 × 108 pixels at (16, 6)")

        page.get_by_label("Name", exact=True).fill(NAME)
        page.get_by_role("button", name="Teach", exact=True).click()
        expect(page.locator(".job")).to_have_attribute("data-state", "SUCCEEDED")
        expect(page.locator("#answer")).to_have_text(NAME)
        expect(page.locator("#labels li").first).to_contain_text(NAME)
        expect(page.locator("#heat")).to_contain_text(NAME)
        assert page.locator("b").count() == 0

        live = robot.store.pointer().live
        expect(page.locator("#live")).to_have_text(f"version {live} is live")
        page.locator("#rollback").click()
        page.locator("#agree").click()
        expect(page.locator("#live")).to_have_text(f"version {live - 1} is live")
        assert robot.store.pointer().live == live - 1
        page.close()
    assert not errors
    assert all(each.startswith((url, "data:")) for each in requests)


def test_boxes_and_a_lessons_cut_outs_are_drawn(running, room_store, browser):
    expect.set_options(timeout=120_000)
    with running(room_store) as robot, console(robot.stack) as url:
        pixels = Room(2).holding(0, robot.rng).pixels[::2, ::2]
        robot.view = lambda index: pixels
        page = browser.new_page()
        with robot.filming(0):
            page.goto(url)
            expect(page.locator(".box")).to_contain_text("red star")
            robot.client.teach("star", frames=1000)
            expect(page.locator("#cutouts")).to_be_visible()
            expect(page.locator("#advice")).to_contain_text("turn it")
            robot.client.cancel()
        page.close()
        robot.until(lambda: not robot.ros.node.count_subscribers("objects"), "no subscriber")


def test_other_sites_cannot_drive_it(robot):
    with console(robot.stack) as url:
        assert url.startswith("http://127.0.0.1:")
        assert post(url, "labels") == 200
        assert post(url, "forget", {"Origin": "http://other.example"}, label="red star") == 403
        assert post(url, "forget", {"Host": "other.example"}, label="red star") == 403
        assert post(url, "forget", {"Content-Type": "text/plain"}, label="red star") == 415
        assert post(url, "forget", label=["red star"]) == 400
        assert post(url, "forget", label="absent") == 409
    assert "red star" in [each.name for each in robot.client.labels()]


def test_a_token_is_required_and_is_generated_unless_on_loopback(robot):
    from ebll_ros.nodes.console.guard import token_for

    assert token_for("localhost") == ""
    assert len(token_for("0.0.0.0")) >= 32
    with console(robot.stack, EBLL_CONSOLE_TOKEN=TOKEN) as url:
        assert url.endswith(f"#token={TOKEN}")
        assert post(url, "labels") == post(url, "labels", {"Authorization": "Bearer no"}) == 401
        assert post(url, "labels", {"Authorization": f"Bearer {TOKEN}"}) == 200
