"""`ebll bench`, whose subcommands are in the package ebll_bench."""

from typing import Any

import typer
from typer.core import TyperGroup


class LazyGroup(TyperGroup):
    """Imports the benchmarks when one is asked for, so that other commands start without them."""

    def list_commands(self, ctx: Any) -> list[str]:
        self._load()
        return super().list_commands(ctx)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        self._load()
        return super().get_command(ctx, cmd_name)

    def _load(self) -> None:
        from ebll_bench.cli.app import app

        if not self.commands:
            self.commands = typer.main.get_group(app).commands
