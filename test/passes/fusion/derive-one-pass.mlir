// RUN: split-file %s %t

// RUN: %import %t/softmax.json | %fuse --derive-one-pass | FileCheck %s --check-prefix=EXP
// EXP: %[[PAIR:.*]]:2 = expr.fold max_and_exp_sum
// EXP-NOT: expr.fold
// EXP: arith.divf %{{.*}}, %[[PAIR]]#1

// A row in registers is cheap to go over twice.
// RUN: %import %t/softmax.json | %fuse --choose-schedules --derive-one-pass | FileCheck %s --check-prefix=REGISTERS
// REGISTERS: expr.fold max %
// REGISTERS: expr.fold sum %

// RUN: %import %t/variance.json | %fuse --derive-one-pass | FileCheck %s --check-prefix=WELFORD
// WELFORD: expr.fold sum_and_deviation
// WELFORD-NOT: expr.fold

// Another tensor's max, and a quotient that isn't the mean.
// RUN: %import %t/other.json | %fuse --derive-one-pass | FileCheck %s --check-prefix=OTHER
// OTHER: expr.fusion
// OTHER-NOT: _and_

//--- softmax.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4096, 1000]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["e", "s"]}]}

//--- variance.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, "n"]}],
 "ops": [{"out": "y", "op": "var", "args": ["x"], "axes": [1]}]}

//--- other.json
{"version": 1, "outputs": ["s", "v"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 64]},
            {"name": "w", "dtype": "f32", "shape": [8, 64]}],
 "ops": [{"out": "m", "op": "max", "args": ["w"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "t", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "h", "op": "divide", "args": ["t", 63]},
         {"out": "c", "op": "subtract", "args": ["x", "h"]},
         {"out": "q", "op": "square", "args": ["c"]},
         {"out": "v", "op": "sum", "args": ["q"], "axes": [1], "keepdims": true}]}
