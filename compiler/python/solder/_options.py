"""Compiler options, from keywords to the text that the library reads."""

from collections.abc import Mapping

from solder._core import Program

_IDENTITY = """{"version": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": []}],
                "ops": [], "outputs": ["x"]}"""


def format_options(options: Mapping[str, object]) -> str:
    def spelled(value: object) -> object:
        return ("on" if value else "off") if isinstance(value, bool) else value

    return ",".join(f"{name}={spelled(value)}" for name, value in options.items())


def check_options(text: str) -> None:
    """Raises `Error`, naming the choices, for an unknown name or value."""
    if text:
        Program(_IDENTITY, "cpu", text)
