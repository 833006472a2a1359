"""Write docs/parameters.md and docs/interface.md from their definitions. A test keeps them true."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ebll_ros.settings.console import ConsoleSettings
from ebll_ros.settings.nodes import CHANGEABLE, EVERY_NODE

ROOT = Path(__file__).resolve().parents[1]
_MARK = "<!-- scripts/reference.py writes all below this line. -->\n"


def parameters() -> Iterator[str]:
    nodes = {**EVERY_NODE, "console": (ConsoleSettings,)}
    sections: dict[str, list[str]] = {}
    for group in dict.fromkeys(group for groups in nodes.values() for group in groups):
        for name, schema in group.model_json_schema()["properties"].items():
            owners = [
                n for n, groups in nodes.items() if any(name in g.model_fields for g in groups)
            ]
            rows = sections.setdefault(", ".join(owners).capitalize(), [])
            low = schema.get("minimum", schema.get("exclusiveMinimum"))
            high = schema.get("maximum", schema.get("exclusiveMaximum"))
            span = "" if low is None else f"{low:.10g} to {high:.10g}"
            if not any(row.startswith(f"| `{name}`") for row in rows):
                rows.append(
                    f"| `{name}`{' *' * (group in CHANGEABLE)} | `{json.dumps(schema['default'])}` "
                    f"| {', '.join(schema.get('enum', [])) or span} | {schema['description']} |"
                )
    for owners, rows in sections.items():
        yield from (
            f"\n## {owners}\n",
            "| Name | Default | Values | Meaning |",
            "|---|---|---|---|",
        )
        yield from rows


def interface() -> Iterator[str]:
    facts = (ROOT / "test" / "promises" / "interface.txt").read_text()
    for node in EVERY_NODE:
        yield from (f"\n## The {node}\n", "| | Name | Type |", "|---|---|---|")
        for verb, name, kind in re.findall(
            rf"(?m)^(?:graph|fleet) {node} (\w+) (\S+) (\S+)$", facts
        ):
            if "/_action/" not in name:
                yield f"| {verb} | `{name}` | `{kind}` |"
    yield "\n## Types"
    for folder in ("srv", "action", "msg"):
        for path in sorted((ROOT / folder).iterdir()):
            yield f"\n### {path.name}\n\n```\n{path.read_text().strip()}\n```"


def pages() -> dict[Path, str]:
    texts = {}
    for write in (parameters, interface):
        path = ROOT / "docs" / f"{write.__name__}.md"
        texts[path] = path.read_text().partition(_MARK)[0] + _MARK + "\n".join(write()) + "\n"
    return texts


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
