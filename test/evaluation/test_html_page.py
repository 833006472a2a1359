import re

from ebll_ros.evaluation.outcomes import Outcome
from ebll_ros.evaluation.reports.html_page import to_html
from ebll_ros.evaluation.reports.report import build_report


def test_in_chromium_names_stay_text_and_nothing_is_loaded(browser, awkward_report, awkward_names):
    page, requests = browser.new_page(viewport={"width": 400, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_content(to_html(awkward_report))

    assert page.title() == "Version 2 on <i>photos</i>"
    assert page.locator("#tasks tbody th").all_inner_texts()[1:] == awkward_names
    assert page.locator("#confusions td:first-child").all_inner_texts() == awkward_names
    assert set(page.locator("#given [scope=colgroup]").all_inner_texts()) > set(awkward_names)
    assert set(page.locator("path.task").all_text_contents()) == set(awkward_names)
    assert page.locator("b, i, img, script, link").count() == 0
    assert requests == []

    measured, empty = page.locator("#given tbody td").all()[:2]
    assert measured.inner_text().split() == ["50.0%", "8/16", "28-72%"]
    assert empty.inner_text() == "not measured"
    assert page.locator("#simulated tbody td").first.inner_text().startswith("0.0%")
    assert page.locator("path.all").bounding_box()["height"] > 20
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_curve_breaks_where_nothing_was_measured():
    report = None
    for version, guesses in enumerate(["a", "ab", "", "b", "a"]):
        outcomes = [Outcome("desk", "a", guess, True) for guess in guesses]
        report = build_report(outcomes, ["desk"], version, "holdout", report)
    curve = re.search(r'class="all" d="(.*?)"', to_html(report))[1]
    assert curve == "M0,0.0L125,80.0h0M375,160.0L500,0.0h0"


def test_a_page_of_no_frames_says_so():
    assert "Accuracy is not measured." in to_html(build_report([], [], 0, "holdout"))
