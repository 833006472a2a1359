"""The subcommands of `ebll bench`."""

import typer

from ebll_bench.cli import accuracy, detection, engines, fleet, paper, replay, soak, speed, trust

app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.command("accuracy")(accuracy.command)
app.command("detection")(detection.command)
app.command("engines")(engines.command)
app.command("paper")(paper.command)
app.command("replay")(replay.command)
app.command("speed")(speed.command)
app.command("soak")(soak.command)
app.command("fleet")(fleet.command)
app.command("unknown")(trust.unknown)
app.command("gate")(trust.gate)
app.command("conditions")(trust.conditions)
