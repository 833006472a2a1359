"""The console's page as a person uses it, in a browser that Playwright drives."""

import http.client
import json
import threading
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect

from ebll_ros.nodes.common.messages import image_message

PATIENCE_MS = 120_000
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


@contextmanager
def tabs(browser, url):
    """Gives a function that opens the console. No page may fail, or load from elsewhere."""
    expect.set_options(timeout=PATIENCE_MS)
    requests, errors = [], []
    with ExitStack() as pages:

        def open_tab(device=DESKTOP, wait=True):
            page = pages.enter_context(browser.new_page(**device))
            page.set_default_timeout(PATIENCE_MS)
            page.on("request", lambda request: requests.append(request.url))
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(url)
            if wait:
                expect(page.locator("#versions .good")).to_be_visible()
            return page

        yield open_tab
    assert not errors
    assert all(each.startswith((url.partition("#")[0], "data:")) for each in requests)


@contextmanager
def sending(robot, pixels):
    """Publishes what `pixels()` gives, whether or not a classifier answers."""
    camera, stop = robot.camera, threading.Event()

    def send():
        while not stop.wait(0.1):
            camera.send(image_message(pixels(), camera.header()))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def post(url, name, headers=(), body=None, **arguments):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        headers = {"Content-Type": "application/json", **dict(headers)}
        connection.request("POST", f"/api/{name}", body or json.dumps(arguments), headers)
        return connection.getresponse().status


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def teach(page, label):
    """Gives the lesson's card."""
    expect(page.locator("#lesson")).not_to_have_attribute("aria-busy", "true")
    page.get_by_label("Name", exact=True).fill(label)
    press(page, "Teach")
    return card_of(page, label)


def card_of(page, label):
    return page.locator(".job", has=page.get_by_title(label, exact=True))


def reaches(card, state):
    expect(card).to_have_attribute("data-state", state)


def shows_live(page, version):
    expect(page.locator("#live")).to_have_text(f"version {version} is live")
    expect(page.locator("#versions li:has(.good) .number")).to_have_text(str(version))


def spot(page, x, y, picture="#stage"):
    """A point of the picture, given as shares of its width and height."""
    page.locator(picture).scroll_into_view_if_needed()
    box = page.locator(picture).bounding_box()
    return {"x": box["x"] + box["width"] * x, "y": box["y"] + box["height"] * y}


def drag(page, start, end):
    page.mouse.move(**start)
    page.mouse.down()
    page.mouse.move(**end)
    page.mouse.up()


def swipe(page, start, end):
    session = page.context.new_cdp_session(page)
    steps = [{k: start[k] + (end[k] - start[k]) * i / 5 for k in "xy"} for i in range(6)]
    for kind, points in zip(["Start", *["Move"] * 5, "End"], [*zip(steps), ()], strict=True):
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})


def box_of(locator):
    """The page may replace an element while it is being measured."""
    return next(filter(None, (locator.bounding_box() for _ in range(100))))


def is_inside(inner, outer):
    a, b = box_of(inner), box_of(outer)
    axes = ("x", "width"), ("y", "height")
    return all(b[at] - 1 <= a[at] <= b[at] + b[side] - a[side] + 1 for at, side in axes)


def file_named(name, content):
    return {"name": name, "mimeType": "image/png", "buffer": content}
