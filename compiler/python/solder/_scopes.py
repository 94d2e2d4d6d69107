"""Where ops were written, for `explain`, errors and profilers."""

import contextlib
import os
from collections.abc import Iterator

from solder._core import Scope, record_lines_outside

record_lines_outside(os.fsencode(os.path.join(os.path.dirname(__file__), "")))


def named_scope(name: str) -> "contextlib._GeneratorContextManager[None]":
    """Names the ops of a `with` block, or of a function that it decorates.

    Scopes nest, as in "layer3/attention". A `jit` function's body starts outside any.
    """
    if not isinstance(name, str):
        raise TypeError(f"a scope's name is a string, not a {type(name).__name__}")
    return _inside(name)


@contextlib.contextmanager
def _inside(name: str) -> Iterator[None]:
    with Scope(name, "", 0):
        yield
