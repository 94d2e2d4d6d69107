"""Random numbers. A key is an integer tensor with one element, or a number.

A draw depends on its key and its row-major position alone, so give each its own key.
"""

from solder._core import bernoulli, integers, normal, split, uniform

__all__ = ["bernoulli", "integers", "normal", "split", "uniform"]
