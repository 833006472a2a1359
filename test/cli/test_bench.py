import subprocess
import sys

import pytest
from typer.testing import CliRunner

from ebll_bench.cli.app import app as bench
from ebll_ros.cli.app import app


def test_another_command_does_not_import_the_benchmarks():
    command = [sys.executable, "-X", "importtime", "-m", "ebll_ros.cli.main", "detect", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "ebll_ros.cli.detect" in imports
    assert "ebll_bench" not in imports


@pytest.mark.parametrize("name", [each.name for each in bench.registered_commands])
def test_each_benchmark_is_a_subcommand_with_help(name):
    result = CliRunner().invoke(app, ["bench", name, "--help"], prog_name="ebll")
    assert result.exit_code == 0
    assert result.stdout.startswith(f"Usage: ebll bench {name} ")
