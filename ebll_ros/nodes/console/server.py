"""The console's web server, which forwards the page's requests to the nodes through a `Client`."""

import asyncio
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
from aiohttp import web

from ebll_ros.child import end_with_launcher
from ebll_ros.errors import EbllError
from ebll_ros.nodes.client.client import Client
from ebll_ros.nodes.common.fast_dds import see_every_topic
from ebll_ros.nodes.common.parameters import Parameters
from ebll_ros.nodes.console.api import Api, report_errors
from ebll_ros.nodes.console.guard import add_headers, guard, token_for
from ebll_ros.settings.console import ConsoleSettings

_STATIC = Path(__file__).with_name("static")
_MAX_REQUEST_BYTES = 2**16
_THREADS = 64
"""Each request that waits for a node holds one, and the picture must not wait behind them."""


def main() -> None:
    """Run the console as a ROS node, taking its settings from ROS parameters."""
    end_with_launcher()
    see_every_topic()
    try:
        # The first remapping of the node's name wins, so one in sys.argv overrides this default.
        with Client(ros_args=[*sys.argv, "--ros-args", "-r", "__node:=console"]) as client:
            node = client.ros.node
            parameters = node.call_soon(lambda: Parameters(node, (ConsoleSettings,))).result()
            serve(client, parameters.of(ConsoleSettings))
    except EbllError as error:
        sys.exit(f"Error: {error}")


def serve(client: Client, settings: ConsoleSettings) -> None:
    """Serve the console until Ctrl-C or SIGTERM, and then close `client`."""
    cv2.setNumThreads(1)
    token = token_for(settings.host)
    app = web.Application(
        middlewares=[guard(token), report_errors], client_max_size=_MAX_REQUEST_BYTES
    )
    app.on_response_prepare.append(add_headers)
    api = Api(client, settings)
    app.add_routes(api.routes())
    app.cleanup_ctx.append(api.sweeping)
    # One route per file, since `web.static` refuses the symlinks of `colcon --symlink-install`.
    app.add_routes(_static_route(path) for path in _STATIC.iterdir())
    asyncio.run(_listen(app, client, settings, token))


def _static_route(path: Path) -> web.RouteDef:
    async def send(request: web.Request) -> web.FileResponse:
        return web.FileResponse(path)

    return web.get("/" if path.name == "index.html" else f"/{path.name}", send)


async def _listen(
    app: web.Application, client: Client, settings: ConsoleSettings, token: str
) -> None:
    signalled: list[int] = []
    # asyncio's signal handlers are removed when its loop ends. Under `ros2 launch` Ctrl-C arrives
    # twice, and the second must still be handled.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signalled.append(number))
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.host, settings.port).start()
    except (OSError, UnicodeError) as error:
        raise EbllError(
            f"The console cannot listen on {settings.host}, port {settings.port}: {error}"
        ) from None
    else:
        address, port = runner.addresses[0][:2]
        print(f"The console is at {_url(address, port, token)}", flush=True)
        while not signalled:
            await asyncio.sleep(0.2)
    finally:
        # Close the client first, so that no request is left waiting for a node.
        client.close()
        await runner.cleanup()


def _url(address: str, port: int, token: str) -> str:
    """Return the console's URL. The token goes in the fragment, which browsers never send."""
    if address in ("0.0.0.0", "::"):
        address = socket.gethostname()
    host = f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}/{token and f'#token={token}'}"
