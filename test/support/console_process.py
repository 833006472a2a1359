"""The console as a process beside a stack of nodes. It gives its URL."""

import os
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def console(stack, *flags, **environment):
    command = [sys.executable, "-m", "ebll_ros.cli.main", "console", "--port=0"]
    environment |= {"ROS_DOMAIN_ID": str(stack.domain_id)}
    with subprocess.Popen(
        [*command, *flags, f"ros:{stack.namespace}"],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    ) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()
    assert process.returncode == 0
