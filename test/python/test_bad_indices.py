"""Random programs with planted indices, against NumPy with a set of causes for each element."""

import random
import re

import numpy as np
import pytest

import solder

CLEAN = frozenset()
PLANTED = 100
UNION = np.bitwise_or.reduce
# Each works on tensors, on arrays, and on arrays of causes.
VIEWS = ["{}.T", "{}[::-1]", "{}.T.reshape(-1)[::-1].reshape(n, n)"]


class Program:
    """Every value is square. A cause is a line, an index, and the size of its axis."""

    def __init__(self, seed):
        self.choose, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.size = self.choose.choice([3, 4, 20])
        self.inputs, self.lines, self.values, self.planted = [], [], [], set()
        # What gathers and slices have chosen from since the last `where`, and so may be computed.
        self.may_be_computed = set()
        first = self.table(self.size)
        self.add(self.input(first), first, np.full(first.shape, CLEAN))
        steps = [self.take, self.look_up, self.take_at, self.where, self.view, self.combine]
        for _ in range(self.choose.randrange(4, 12)):
            self.choose.choice(steps)()

    def function(self):
        last = f"return v{len(self.values) - 1}"
        names = {"solder": solder, "n": self.size}
        exec(compile("\n ".join(["def f(*a):", *self.lines, last]), "planted.py", "exec"), names)
        return names["f"]

    def table(self, rows):
        return self.numbers.integers(1, 9, (rows, self.size)).astype("f4")

    def input(self, array):
        self.inputs.append(array)
        return f"a[{len(self.inputs) - 1}]"

    def add(self, text, value, causes):
        self.lines.append(f"v{len(self.values)} = {text}")
        self.values.append((f"v{len(self.values)}", value, causes))

    def indices(self, shape, bound):
        indices, causes = self.numbers.integers(-bound, bound, shape), np.full(shape, CLEAN)
        given = indices.copy()
        if self.choose.random() < 0.4:
            place = tuple(map(self.choose.randrange, shape))
            given[place] = self.choose.choice([1, -1]) * (PLANTED + len(self.inputs))
            causes[place] = frozenset([(len(self.lines) + 2, int(given[place]), bound)])
            self.planted |= causes[place]
        return self.input(given.astype(self.choose.choice(["i4", "i8"]))), indices, causes

    def pick_from(self, *causes):
        self.may_be_computed |= UNION(causes, None)

    def take(self):
        (x, value, causes), (i, at, bad) = self.values[-1], self.indices([self.size], self.size)
        self.pick_from(causes)
        self.add(f"{x}[:, {i}]", value[:, at], causes[:, at] | bad)

    def look_up(self):
        table = self.table(self.choose.randrange(2, 9))
        (x, value, causes), (i, at, bad) = self.values[-1], self.indices([self.size], len(table))
        self.add(f"{x} + {self.input(table)}[{i}]", value + table[at], causes | bad[:, None])

    def take_at(self):
        x, value, causes = self.values[-1]
        i, rows, bad_rows = self.indices([self.size, 1], self.size)
        j, columns, bad = self.indices([self.size], self.size)
        self.pick_from(causes)
        self.add(f"{x}[{i}, {j}]", value[rows, columns], causes[rows, columns] | bad_rows | bad)

    def where(self):
        (x, value, causes), (y, other, others) = self.values[-1], self.choose.choice(self.values)
        mask = causes == CLEAN if self.choose.random() < 0.6 else self.table(self.size) > 4
        self.may_be_computed.clear()
        text = f"solder.where({self.input(mask)}, {x}, {y})"
        self.add(text, np.where(mask, value, other), np.where(mask, causes, others))

    def view(self):
        view, (x, *arrays) = self.choose.choice(VIEWS), self.values[-1]
        viewed = (eval(view.format("x"), {"x": array, "n": self.size}) for array in arrays)
        self.add(view.format(x), *viewed)

    def combine(self):
        (x, value, causes), (y, other, others) = self.values[-1], self.choose.choice(self.values)
        self.pick_from(causes, others)
        pieces = [np.concat([a[1:], b[:1]]) for a, b in ((value, other), (causes, others))]
        choices = [
            (f"solder.concat([{x}[1:], {y}[:1]])", *pieces),
            (f"{y} + solder.sum({x}, 0)", other + value.sum(0), others | UNION(causes, 0)),
            (f"{x} @ {y} / 64", value @ other / 64, UNION(causes, 1)[:, None] | UNION(others, 0)),
        ]
        self.add(*self.choose.choice(choices))


@pytest.mark.parametrize("seed", range(60))
def test_a_bad_index_that_reaches_the_result_is_reported_and_named_rightly(any_device, seed):
    program = Program(seed)
    _, expected, causes = program.values[-1]
    inputs = [solder.asarray(x, device=any_device) for x in program.inputs]
    try:
        result = solder.jit(program.function())(*inputs).numpy()
    except solder.Error as error:
        message = str(error)
    else:
        assert not UNION(causes, None)
        np.testing.assert_allclose(result, expected, rtol=1e-4)
        return
    assert UNION(causes, None) or program.may_be_computed, message
    assert any(
        re.match(
            rf"(\w+ at planted.py:{line}|a gather or a scatter): "
            rf"(index {index} is out of range for an axis of size {bound};|an index is out)",
            message,
        )
        for line, index, bound in program.planted
    ), message
