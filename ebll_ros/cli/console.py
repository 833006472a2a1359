"""`ebll console`: serves the browser console."""

from typing import Annotated

import typer

from ebll_ros.cli.common import needing_ros
from ebll_ros.cli.target import StoreOrNodes, running
from ebll_ros.settings.console import ConsoleSettings

_DEFAULT = ConsoleSettings()
_HELP = {name: field.description for name, field in ConsoleSettings.model_fields.items()}


def command(
    store: StoreOrNodes = "ros:",
    host: Annotated[str, typer.Option(help=_HELP["host"])] = _DEFAULT.host,
    port: Annotated[int, typer.Option(help=_HELP["port"])] = _DEFAULT.port,
    camera: Annotated[str, typer.Option(help=_HELP["camera"])] = _DEFAULT.camera,
    upload_limit_mb: Annotated[
        int, typer.Option(help=_HELP["upload_limit_mb"])
    ] = _DEFAULT.upload_limit_mb,
) -> None:
    """Serve a web page from which to teach the running nodes."""
    settings = ConsoleSettings.parse(
        {"host": host, "port": port, "camera": camera, "upload_limit_mb": upload_limit_mb}
    )
    with needing_ros():
        from ebll_ros.nodes.console import serve

    with running(store).connect() as client:
        serve(client, settings)
