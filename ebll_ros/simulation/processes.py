"""The nodes of one machine as child processes, with the shipped parameter file."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml
from ament_index_python import get_package_prefix, get_package_share_path

from ebll_ros.errors import EbllError
from ebll_ros.settings.nodes import EVERY_NODE

REPEATABLE_ENGINE = {"engine": "onnxruntime", "precision": "fp32"}
"""`auto` chooses by timing, so its engine, and with it a few answers, can differ between runs."""
_PARAMETERS = {x for groups in EVERY_NODE.values() for each in groups for x in each.model_fields}


class NodeProcesses:
    """A subclass sets `domain_id`, and `_folder` for the logs, before any node is started.

    `prefix` goes before each command, and Python looks in `modules` before all other folders.
    """

    domain_id: int
    _folder: Path

    def __init__(
        self,
        store: Path,
        parameters: Mapping[str, Any],
        namespace: str,
        prefix: Sequence[str] = (),
        modules: Path | None = None,
    ) -> None:
        self.store = store
        self.parameters = dict(parameters)
        self.namespace = namespace
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.prefix = prefix
        self._modules = modules

    @property
    def pids(self) -> dict[str, int]:
        return {name: process.pid for name, process in self.processes.items()}

    def spawn(self, *names: str) -> None:
        """Start these nodes, and return at once."""
        file = self._folder / "parameters.yaml"
        values = {"store": str(self.store), **self.parameters}
        # Text is quoted, or ROS would read a value such as 1 or "on" as a number or a bool.
        lines = []
        for node, groups in EVERY_NODE.items():
            others = _PARAMETERS - {name for group in groups for name in group.model_fields}
            lines.append(f"/**/{node}:\n  ros__parameters:\n")
            lines += (
                f"    {x}: {_yaml(value)}\n" for x, value in values.items() if x not in others
            )
        file.write_text("".join(lines))
        shipped = get_package_share_path("ebll_ros") / "config" / "ebll.yaml"
        arguments = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        arguments += ["--params-file", str(shipped), "--params-file", str(file)]
        environment = {"ROS_DOMAIN_ID": str(self.domain_id), "ROS_LOG_DIR": str(self._folder)}
        folders = [self._modules, os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, folders)))
        for name in names:
            executable = Path(get_package_prefix("ebll_ros"), "lib", "ebll_ros", name)
            with (self._folder / f"{name}.txt").open("ab") as log:
                self.processes[name] = subprocess.Popen(
                    [*self.prefix, sys.executable, str(executable), *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=os.environ | environment,
                )

    def stop(self, *names: str, how: signal.Signals = signal.SIGTERM) -> dict[str, int]:
        """Stop these nodes, or all, and return their exit statuses."""
        stopping = {name: self.processes.pop(name) for name in names or list(self.processes)}
        for process in stopping.values():
            process.send_signal(how)
        for process in stopping.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
        return {name: process.wait() for name, process in stopping.items()}

    def await_engine_trials(self) -> None:
        """Wait until the classifier stops trying engines, which it does in child processes."""
        classifier = psutil.Process(self.pids["classifier"])
        quiet_checks = 0
        while quiet_checks < 3:
            time.sleep(0.2)
            self.check()
            quiet_checks = 0 if classifier.children() else quiet_checks + 1

    def log(self, name: str) -> str:
        """All that this node has printed so far."""
        return (self._folder / f"{name}.txt").read_text(errors="replace")

    def check(self) -> None:
        """Raise if a node has exited, with the end of its log."""
        for name, process in self.processes.items():
            if process.poll() is not None:
                last = "\n".join(self.log(name).splitlines()[-5:])
                raise EbllError(f"The {name} ended with status {process.returncode}.\n{last}")


def _yaml(value: Any) -> str:
    style = '"' if isinstance(value, str) else None
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    return yaml.safe_dump(value, default_style=style, width=2**30).splitlines()[0]
