"""The programs in docs/examples/python check their own results."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples" / "python"


def run(*arguments):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_quick_start():
    pytest.importorskip("torch")
    assert "matrix product" in run(EXAMPLES / "quick_start.py")


def test_distributed_training_on_two_ranks():
    pytest.importorskip("torch")
    assert run(EXAMPLES / "distributed.py").count("matches eager") == 2
