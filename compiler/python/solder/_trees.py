"""Nested tuples, lists and dicts, as a list of leaves and a hashable layout."""

import numbers
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeGuard


class Layout(NamedTuple):
    """A container's type, its keys if it is a dict, and the layouts of its items."""

    kind: type
    keys: tuple["Constant", ...] | None
    items: tuple[Hashable, ...]


class Constant(NamedTuple):
    """Tells apart values that compare equal but trace differently, such as 0, 0.0 and -0.0."""

    value: Any
    identity: object


def constant(value: object) -> Constant:
    if isinstance(value, (tuple, frozenset)):
        return Constant(value, (type(value), tuple(map(constant, value))))
    return Constant(value, (type(value), repr(value) if isinstance(value, numbers.Real) else None))


def _is_custom(tree: object) -> TypeGuard[Any]:
    """A hashable subclass of a container, which may not survive being rebuilt."""
    is_container = isinstance(tree, (tuple, list, dict)) and type(tree) is not tuple
    return is_container and isinstance(tree, Hashable)


def flatten(tree: object, is_leaf: Callable[[object], bool], leaves: list[Any]) -> Hashable:
    """Adds to `leaves`, and gives the layout, in which a leaf is None and all else is constant."""
    if _is_custom(tree):
        inner: list[Any] = []
        flatten(dict(tree) if isinstance(tree, dict) else list(tree), is_leaf, inner)
        if not inner:
            return constant(tree)
    if isinstance(tree, dict):
        items = tuple(flatten(item, is_leaf, leaves) for item in tree.values())
        kind = OrderedDict if isinstance(tree, OrderedDict) else dict
        return Layout(kind, tuple(map(constant, tree)), items)
    if isinstance(tree, (tuple, list)):
        return Layout(type(tree), None, tuple(flatten(item, is_leaf, leaves) for item in tree))
    if is_leaf(tree):
        leaves.append(tree)
        return None
    return constant(tree)


def sequence_of(kind: type, items: list[Any]) -> Any:
    make: Any = getattr(kind, "_make", kind)  # Named tuples too.
    return make(items)


def unflatten(layout: Hashable, leaves: Iterator[Any]) -> Any:
    if isinstance(layout, Constant):
        return layout.value
    if not isinstance(layout, Layout):
        return next(leaves)
    items = [unflatten(item, leaves) for item in layout.items]
    if layout.keys is None:
        return sequence_of(layout.kind, items)
    return layout.kind(zip([key.value for key in layout.keys], items, strict=True))
