"""Waits for the nodes' background work to end, so that it is not measured."""

import time

import psutil

from ebll_ros.simulation.processes import NodeProcesses


def await_idle(*machines: NodeProcesses, seconds: float = 0.5, cpu_percent: float = 10) -> None:
    """Until no engine is being tuned, and no manager scores its holdout, as after each version.

    A manager is idle once it has used at most `cpu_percent` of a core over `seconds`.
    """
    for machine in machines:
        for name, pid in machine.pids.items():
            node = psutil.Process(pid)
            while node.children():
                time.sleep(0.5)
            while name == "manager" and node.cpu_percent(seconds) > cpu_percent:
                pass
