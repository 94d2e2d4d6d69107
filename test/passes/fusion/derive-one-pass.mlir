// RUN: split-file %s %t

// RUN: %import %t/softmax.json | %fuse --derive-one-pass | FileCheck %s --check-prefix=EXP
// EXP: %[[PAIR:.*]]:2 = expr.fold max_and_exp_sum
// EXP-NOT: expr.fold
// EXP: arith.divf %{{.*}}, %[[PAIR]]#1

// A row in registers is cheap to go over twice.
// RUN: %import %t/softmax.json | %fuse --choose-schedules --derive-one-pass | FileCheck %s --check-prefix=REGISTERS
// REGISTERS: expr.fold max %
// REGISTERS: expr.fold sum %

// Another tensor's max.
// RUN: %import %t/other.json | %fuse --derive-one-pass | FileCheck %s --check-prefix=OTHER
// OTHER: expr.fusion
// OTHER-NOT: _and_

// RUN: sed 's/WEIGHT/d/; s/OUTPUTS/"y"/' %t/weighted.json | %import - | %fuse --derive-one-pass | FileCheck %s --check-prefix=ENTROPY
// ENTROPY-NOT: expr.fold
// ENTROPY: expr.fold exp_dot %[[X:.*]] by %[[X]]
// ENTROPY-NOT: expr.fold

// Other weights could overflow in a part of the row that turns out not to count.
// RUN: sed 's/WEIGHT/w/; s/OUTPUTS/"y"/' %t/weighted.json | %import - | %fuse --derive-one-pass | FileCheck %s --check-prefix=KEPT
// Taking the mean out of the weights afterwards could cancel their sum.
// RUN: sed 's/WEIGHT/c/; s/OUTPUTS/"y"/' %t/weighted.json | %import - | %fuse --derive-one-pass | FileCheck %s --check-prefix=KEPT
// The probabilities need a second pass anyway.
// RUN: sed 's/WEIGHT/d/; s/OUTPUTS/"y", "p"/' %t/weighted.json | %import - | %fuse --derive-one-pass | FileCheck %s --check-prefix=KEPT
// KEPT: expr.fusion
// KEPT-NOT: exp_dot

//--- weighted.json
{"version": 1, "outputs": [OUTPUTS],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 1000]},
            {"name": "w", "dtype": "f32", "shape": [64, 1000]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "p", "op": "divide", "args": ["e", "s"]},
         {"out": "a", "op": "mean", "args": ["w"], "axes": [1], "keepdims": true},
         {"out": "c", "op": "subtract", "args": ["w", "a"]},
         {"out": "t", "op": "multiply", "args": ["p", "WEIGHT"]},
         {"out": "y", "op": "sum", "args": ["t"], "axes": [1]}]}

//--- softmax.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4096, 1000]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["e", "s"]}]}

//--- other.json
{"version": 1, "outputs": ["s"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 64]},
            {"name": "w", "dtype": "f32", "shape": [8, 64]}],
 "ops": [{"out": "m", "op": "max", "args": ["w"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true}]}
