"""Starts and stops one of the nodes in `baseline_node`."""

import os
import subprocess
import sys
from pathlib import Path

from ebll_ros.errors import EbllError
from ebll_ros.settings.serving import EngineSettings
from ebll_ros.simulation.stack import Stack


class BaselineProcess:
    """Serves the network of `stack`'s store, in the sub-namespace `name`. `close` it."""

    def __init__(
        self, stack: Stack, scratch: Path, name: str, runtime: str, graph: str = ""
    ) -> None:
        self._name = name
        self._log = scratch / f"{name}.txt"
        threads = str(EngineSettings.pick(stack.parameters).threads)
        arguments = [name, stack.namespace, str(stack.store), threads, runtime, graph]
        environment = {"ROS_DOMAIN_ID": str(stack.domain_id), "ROS_LOG_DIR": str(scratch)}
        with self._log.open("wb") as file:
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.baseline_node", *arguments],
                stdout=file,
                stderr=file,
                cwd=scratch,
                env=os.environ | environment,
            )
        self.pid = self._process.pid

    def check(self) -> None:
        """Raise if the node has exited."""
        status = self._process.poll()
        if status is not None:
            last = "".join(self._log.read_text(errors="replace").splitlines()[-1:])
            raise EbllError(f"The {self._name} node exited with status {status}. {last}")

    def close(self) -> None:
        # SIGKILL would leave its shared memory behind, so that is the last resort.
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
