import re
import runpy
from pathlib import Path

import yaml

from ebll_ros.settings.nodes import NODE_SETTINGS

ROOT = Path(__file__).parents[1]


def test_the_reference_pages_match_their_definitions():
    for page, text in runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]().items():
        assert page.read_text() == text, "Run scripts/env python scripts/reference.py"


def test_the_parameter_file_holds_the_defaults():
    groups = {group for groups in NODE_SETTINGS.values() for group in groups}
    defaults = {name: field.default for g in groups for name, field in g.model_fields.items()}
    for section in yaml.safe_load((ROOT / "config" / "ebll.yaml").read_text()).values():
        assert section["ros__parameters"].items() <= defaults.items()


def test_every_page_that_is_named_exists():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page, link)
    for path in (*ROOT.glob("ebll_*/**/*.py"), *ROOT.glob("config/*"), ROOT / "scripts/setup"):
        for name in re.findall(r"docs/[\w-]+\.md", path.read_text()):
            assert (ROOT / name).exists(), (path, name)
