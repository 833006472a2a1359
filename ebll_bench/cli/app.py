"""The subcommands of `ebll bench`."""

import typer

from ebll_bench.cli import (
    accuracy,
    conditions,
    detection,
    engines,
    fleet,
    gate,
    open_set,
    paper,
    replay,
    soak,
    speed,
)

app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.command("accuracy")(accuracy.command)
app.command("detection")(detection.command)
app.command("engines")(engines.command)
app.command("paper")(paper.command)
app.command("replay")(replay.command)
app.command("speed")(speed.command)
app.command("soak")(soak.command)
app.command("fleet")(fleet.command)
app.command("unknown")(open_set.command)
app.command("gate")(gate.command)
app.command("conditions")(conditions.command)
