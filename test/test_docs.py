import re
import runpy
from pathlib import Path

import yaml

from ebll_ros.settings.nodes import NODE_SETTINGS

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def test_the_reference_pages_match_their_definitions():
    for page, text in runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]().items():
        assert page.read_text() == text, "Run scripts/env python scripts/reference.py"


def test_the_parameter_file_holds_the_defaults():
    groups = {group for groups in NODE_SETTINGS.values() for group in groups}
    defaults = {name: field.default for g in groups for name, field in g.model_fields.items()}
    for section in yaml.safe_load((ROOT / "config" / "ebll.yaml").read_text()).values():
        assert section["ros__parameters"].items() <= defaults.items()


def links(page):
    """The file and the heading that each of a page's own links points to."""
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.+)$", prose)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (*MANUAL, ROOT / "CHANGELOG.md"):
        for target, anchor in links(page):
            assert target.exists(), (page, target)
            assert not anchor or anchor in anchors(target), (page, target, anchor)


def test_every_page_and_image_is_linked():
    linked = {target for page in MANUAL for target, _ in links(page)}
    files = {path.resolve() for path in ROOT.glob("docs/**/*.*")}
    assert files - linked == set()


def test_every_page_that_the_code_names_exists():
    patterns = ("ebll_*/**/*.py", "launch/*.py", "config/*", "scripts/setup", "scripts/checks/*.sh")
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        for name in re.findall(r"docs/[\w-]+\.md", path.read_text()):
            assert (ROOT / name).exists(), (path, name)


def test_the_manual_shows_every_promised_command_flag_and_launch_argument():
    words = set(re.findall(r"[\w-]+", "".join(page.read_text() for page in MANUAL)))
    promised = (ROOT / "test" / "promises" / "interface.txt").read_text()
    names = set(re.findall(r"(?m)^(?:command|launch) .* ([-a-z]\S*)$", promised))
    assert "--draw" in names
    assert names - words == set()
