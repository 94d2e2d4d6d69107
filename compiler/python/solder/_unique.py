"""The distinct elements of a tensor, as the standard's named tuples. Each evaluates at once."""

from typing import Any, NamedTuple

from solder._core import Tensor, _unique_all


class UniqueAll(NamedTuple):
    """What `unique_all` gives."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    """What `unique_counts` gives."""

    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    """What `unique_inverse` gives."""

    values: Tensor
    inverse_indices: Tensor


def unique_all(x: Any, /) -> UniqueAll:
    """The distinct values in order, where each first occurs, each element's place, and counts."""
    return UniqueAll(*_unique_all(x))


def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct values in rising order, and how often each occurs."""
    parts = unique_all(x)
    return UniqueCounts(parts.values, parts.counts)


def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct values in rising order, and each element's place among them."""
    parts = unique_all(x)
    return UniqueInverse(parts.values, parts.inverse_indices)
