"""Write docs/parameters.md and docs/interface.md from their definitions. A test keeps them true."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from ebll_ros.settings.console import ConsoleSettings
from ebll_ros.settings.nodes import CHANGEABLE, EVERY_NODE

ROOT = Path(__file__).resolve().parents[1]
_MARK = "<!-- scripts/reference.py writes all below this line. -->\n"
# It leaves out what passes only between our own nodes, and so the interface page does too.
_PROMISED = ROOT / "test" / "promises" / "interface.txt"
# The parts of a definition, which lines of three dashes separate.
_PARTS = {
    "srv": ("Request", "Response"),
    "action": ("Goal", "Result", "Feedback"),
    "msg": ("Fields",),
}
# The page says once that every response has these.
_IN_EVERY_RESPONSE = ("success", "message")


def parameters() -> Iterator[str]:
    nodes = {**EVERY_NODE, "console": (ConsoleSettings,)}
    sections: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for group in dict.fromkeys(group for groups in nodes.values() for group in groups):
        for name, schema in group.model_json_schema()["properties"].items():
            owners = ", ".join(
                node
                for node, groups in nodes.items()
                if any(name in each.model_fields for each in groups)
            )
            sections[owners].setdefault(name, _parameter_row(name, schema, group in CHANGEABLE))
    for owners, rows in sections.items():
        yield f"\n## {owners.capitalize()}\n"
        yield "| Name | Default | Meaning |\n|---|---|---|"
        yield from rows.values()


def _parameter_row(name: str, schema: dict[str, Any], is_changeable: bool) -> str:
    meaning = schema["description"]
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if "enum" in schema:
        meaning += f" [{', '.join(schema['enum'])}]"
    elif low is not None:
        meaning += f" [{low:.10g} to {high:.10g}]"
    star = "*" if is_changeable else ""
    return f"| `{name}`{star} | `{json.dumps(schema['default'])}` | {meaning} |"


def interface() -> Iterator[str]:
    promised = _PROMISED.read_text()
    yield "\n## Topics and services\n"
    yield "| Node | Names and types |\n|---|---|"
    for node in EVERY_NODE:
        for verb in ("reads", "publishes", "serves"):
            found = re.findall(rf"(?m)^(?:graph|fleet) {node} {verb} (\S+) (\S+)$", promised)
            names = [
                f"`{name}` ({_short_type(kind)})"
                for name, kind in sorted(found)
                if "/_action/" not in name
            ]
            if names:
                yield f"| The {node} {verb} | {'<br>'.join(names)} |"
    public_types = set(re.findall(r"(?m)^type (\S+)", promised))
    yield "\n## Types\n"
    for folder in _PARTS:
        for path in sorted((ROOT / folder).iterdir()):
            if path.name in public_types:
                yield _type_entry(path)


def _short_type(kind: str) -> str:
    package, _, name = kind.split("/")
    return name if package == "ebll_ros" else f"{package}/{name}"


def _type_entry(path: Path) -> str:
    """A link to the definition, its opening comment, and the names in each of its parts."""
    text = path.read_text()
    folder = path.parent.name
    comment = takewhile(lambda line: line.startswith("#"), text.splitlines())
    sentences = [f"- [{path.name}](../{folder}/{path.name}):"]
    sentences += [line.removeprefix("# ") for line in comment]
    for title, part in zip(_PARTS[folder], re.split(r"(?m)^---$", text), strict=True):
        names = re.findall(r"(?m)^\w\S* +(\w+)", part)
        if title == "Response":
            names = [name for name in names if name not in _IN_EVERY_RESPONSE]
        constants = [f"`{name}`" for name in names if name.isupper()]
        fields = [f"`{name}`" for name in names if not name.isupper()]
        if fields:
            sentences.append(f"{title}: {', '.join(fields)}.")
        if constants:
            sentences.append(f"Constants: {', '.join(constants)}.")
    return " ".join(sentences)


def pages() -> dict[Path, str]:
    texts = {}
    for write in (parameters, interface):
        path = ROOT / "docs" / f"{write.__name__}.md"
        texts[path] = path.read_text().partition(_MARK)[0] + _MARK + "\n".join(write()) + "\n"
    return texts


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
