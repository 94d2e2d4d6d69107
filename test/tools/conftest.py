import json
import os
import resource
import subprocess

import pytest


class Tool:
    """Runs `solder` in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.heap_limit = None

    def limit_heap(self):
        if self.heap_limit is not None:
            resource.setrlimit(resource.RLIMIT_DATA, (self.heap_limit, self.heap_limit))

    def start(self, *arguments, stdin=""):
        command = [os.environ["SOLDER_TOOL"], *arguments]
        environment = os.environ | {"SOLDER_CACHE_DIR": str(self.folder / "cache")}
        return subprocess.run(
            command,
            cwd=self.folder,
            env=environment,
            input=stdin,
            capture_output=True,
            text=True,
            preexec_fn=self.limit_heap,
        )

    def __call__(self, *arguments, stdin=""):
        result = self.start(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, *arguments):
        result = self.start(*arguments)
        assert result.returncode in (1, 2), result
        return result.stderr

    def trace(self, inputs, ops, outputs=None):
        """Saves a trace. An input is (name, dtype, shape); an op is (out, op, args, attributes)."""
        trace = {
            "version": 1,
            "inputs": [
                {"name": name, "dtype": dtype, "shape": shape or [], "scalar": shape is None}
                for name, dtype, shape in inputs
            ],
            "ops": [{"out": out, "op": op, "args": args, **more} for out, op, args, more in ops],
            "outputs": outputs or [ops[-1][0]],
        }
        (self.folder / "trace.json").write_text(json.dumps(trace))
        return "trace.json"

    def softmax(self, shape, dtype="f32", axis=-1):
        over = {"axes": [axis], "keepdims": True}
        ops = [
            ("top", "max", ["x"], over),
            ("d", "subtract", ["x", "top"], {}),
            ("e", "exp", ["d"], {}),
            ("total", "sum", ["e"], over),
            ("y", "divide", ["e", "total"], {}),
        ]
        return self.trace([("x", dtype, shape)], ops)


@pytest.fixture
def solder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Tool(tmp_path)
