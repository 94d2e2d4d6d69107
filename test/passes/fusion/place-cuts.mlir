// What `--form-fusions` stores, and what it computes again.

// RUN: split-file %s %t

// Each step would double the reads.
// RUN: sed 's/100/4000000/' %t/jumps.json | %import - | %fuse | FileCheck %s --check-prefix=STORED
// An activation before a product would be computed for each output.
// RUN: %import %t/layer.json | %fuse | FileCheck %s --check-prefix=STORED
// Each of three tensors would be read at scattered places.
// RUN: %import %t/scattered.json | %fuse | FileCheck %s --check-prefix=STORED
// STORED: recomputing a shared value costs more than storing it

// So it is where the chain is longer than a kernel could be.
// RUN: %python %t/chase.py | %import - | %fuse | FileCheck %s --check-prefix=CHASE
// CHASE-COUNT-15: expr.fusion

// Whole rows are gathered as fast as they are streamed.
// RUN: %import %t/embedding.json | %fuse | FileCheck %s --check-prefix=WHOLE

// A stencil of a costly function is worth a kernel if it is large, and not if it is small.
// RUN: sed 's/100/9000000/; s/ 9\([0-2]\)}/ 800000\1}/' %t/shared.json | %import - | %fuse | FileCheck %s --check-prefix=SHARED
// RUN: %import %t/shared.json | %fuse | FileCheck %s --check-prefix=WHOLE
// SHARED: recomputing a shared value costs more than storing it
// SHARED: math.tan
// SHARED: expr.fusion
// SHARED-NOT: math.tan

// A second pass finds a costly value at hand in a short row, but not in a whole tensor.
// RUN: sed 's/AXES/[1]/' %t/passes.json | %import - --device cpu | %fuse | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/AXES/[0, 1]/' %t/passes.json | %import - --device cpu | %fuse | FileCheck %s --check-prefix=SHARED

// A CPU's vectors run across the rows of a column sum, and each would compute a column's value anew.
// RUN: sed 's/AXIS/0/' %t/columns.json | %import - --device cpu | %fuse | FileCheck %s --check-prefix=SHARED
// RUN: sed 's/AXIS/1/' %t/columns.json | %import - --device cpu | %fuse | FileCheck %s --check-prefix=WHOLE

// Each step uses both values of the last several times, and computes them once.
// RUN: %import %t/iterated.json | %fuse | FileCheck %s --check-prefix=WHOLE
// The padding is wanted in nine places, but in each for a quarter of its elements.
// RUN: %import %t/pooled.json | %fuse | FileCheck %s --check-prefix=WHOLE
// WHOLE-NOT: temporary
// WHOLE: expr.fusion
// WHOLE-NOT: expr.fusion

// A cheap step isn't stored just because many lie behind it.
// RUN: %python %t/differences.py | %import - | %fuse | FileCheck %s --check-prefix=STEPS
// STEPS: expr.fusion
// STEPS-NOT: expr.fusion

// RUN: %import %t/materialized.json | %fuse | FileCheck %s --check-prefix=MATERIALIZED
// MATERIALIZED: the program materializes a value
// MATERIALIZED: math.absf
// MATERIALIZED: expr.fusion
// MATERIALIZED-NOT: math.absf

// Stacked values are stored side by side, and none is computed in vain.
// RUN: %import %t/stacked.json | %fuse | FileCheck %s --check-prefix=PIECES
// PIECES: in_pieces
// PIECES: expr.fusion 1000 x 1
// PIECES-NOT: arith.select
// PIECES: expr.write {{.*}}["i0<1000>"]
// PIECES-NOT: arith.select
// PIECES: expr.write {{.*}}["i0<1000> + 1000"]

// Padding is not, and its read keeps the guard that it needs.
// RUN: %import %t/padded.json | %fuse | FileCheck %s --check-prefix=PADDED
// PADDED-NOT: in_pieces
// PADDED: expr.read {{.*}} guards

// Around an updated interior, no read can leave its tensor.
// RUN: %import %t/interior.json | %fuse | FileCheck %s --check-prefix=INTERIOR
// INTERIOR: expr.fusion 1000 x 1
// INTERIOR-NOT: {{guards|expr.fusion}}

//--- jumps.json
{"version": 1, "outputs": ["j7"],
 "inputs": [{"name": "x", "dtype": "i64", "shape": [100]}],
 "ops": [{"out": "j0", "op": "take", "args": ["x", "x"], "axis": 0},
         {"out": "j1", "op": "take", "args": ["j0", "j0"], "axis": 0},
         {"out": "j2", "op": "take", "args": ["j1", "j1"], "axis": 0},
         {"out": "j3", "op": "take", "args": ["j2", "j2"], "axis": 0},
         {"out": "j4", "op": "take", "args": ["j3", "j3"], "axis": 0},
         {"out": "j5", "op": "take", "args": ["j4", "j4"], "axis": 0},
         {"out": "j6", "op": "take", "args": ["j5", "j5"], "axis": 0},
         {"out": "j7", "op": "take", "args": ["j6", "j6"], "axis": 0}]}

//--- shared.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [100]}],
 "ops": [{"out": "a", "op": "sin", "args": ["x"]},
         {"out": "b", "op": "tan", "args": ["a"]},
         {"out": "s0", "op": "slice", "args": ["b"], "axis": 0, "start": 0, "stop": 90},
         {"out": "s1", "op": "slice", "args": ["b"], "axis": 0, "start": 1, "stop": 91},
         {"out": "s2", "op": "slice", "args": ["b"], "axis": 0, "start": 2, "stop": 92},
         {"out": "y", "op": "clip", "args": ["s0", "s1", "s2"]}]}

//--- iterated.json
{"version": 1, "outputs": ["a9"],
 "inputs": [{"name": "a0", "dtype": "f32", "shape": [100]},
            {"name": "b0", "dtype": "f32", "shape": [100]}],
 "ops": [{"out": "a1", "op": "atan2", "args": ["a0", "b0"]},
         {"out": "b1", "op": "pow", "args": ["a0", "b0"]},
         {"out": "a2", "op": "atan2", "args": ["a1", "b1"]},
         {"out": "b2", "op": "pow", "args": ["a1", "b1"]},
         {"out": "a3", "op": "atan2", "args": ["a2", "b2"]},
         {"out": "b3", "op": "pow", "args": ["a2", "b2"]},
         {"out": "a4", "op": "atan2", "args": ["a3", "b3"]},
         {"out": "b4", "op": "pow", "args": ["a3", "b3"]},
         {"out": "a5", "op": "atan2", "args": ["a4", "b4"]},
         {"out": "b5", "op": "pow", "args": ["a4", "b4"]},
         {"out": "a6", "op": "atan2", "args": ["a5", "b5"]},
         {"out": "b6", "op": "pow", "args": ["a5", "b5"]},
         {"out": "a7", "op": "atan2", "args": ["a6", "b6"]},
         {"out": "b7", "op": "pow", "args": ["a6", "b6"]},
         {"out": "a8", "op": "atan2", "args": ["a7", "b7"]},
         {"out": "b8", "op": "pow", "args": ["a7", "b7"]},
         {"out": "a9", "op": "atan2", "args": ["a8", "b8"]}]}

//--- pooled.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [16, 16]}],
 "ops": [{"out": "e", "op": "abs", "args": ["x"]},
         {"out": "q", "op": "pad", "args": ["e"], "axis": 0, "before": 1, "after": 1, "value": 0},
         {"out": "p", "op": "pad", "args": ["q"], "axis": 1, "before": 1, "after": 1, "value": 0},
         {"out": "r0", "op": "slice", "args": ["p"], "axis": 0, "start": 0, "stop": 15, "step": 2},
         {"out": "r1", "op": "slice", "args": ["p"], "axis": 0, "start": 1, "stop": 16, "step": 2},
         {"out": "r2", "op": "slice", "args": ["p"], "axis": 0, "start": 2, "stop": 17, "step": 2},
         {"out": "m", "op": "clip", "args": ["r0", "r1", "r2"]},
         {"out": "c0", "op": "slice", "args": ["m"], "axis": 1, "start": 0, "stop": 15, "step": 2},
         {"out": "c1", "op": "slice", "args": ["m"], "axis": 1, "start": 1, "stop": 16, "step": 2},
         {"out": "c2", "op": "slice", "args": ["m"], "axis": 1, "start": 2, "stop": 17, "step": 2},
         {"out": "y", "op": "clip", "args": ["c0", "c1", "c2"]}]}

//--- chase.py
import json
ops = [dict(out=f"x{i + 1}", op="take", args=[f"x{i}"] * 2, axis=0) for i in range(30)]
print(json.dumps(dict(version=1, ops=ops, outputs=["x30"],
                      inputs=[dict(name="x0", dtype="i64", shape=[4000000])])))

//--- differences.py
import json
ops = []
for i in range(40):
    ops += [dict(out=f"a{i}", op="slice", args=[f"x{i}"], axis=0, start=1, stop=None),
            dict(out=f"b{i}", op="slice", args=[f"x{i}"], axis=0, start=0, stop=-1),
            dict(out=f"x{i + 1}", op="subtract", args=[f"a{i}", f"b{i}"])]
print(json.dumps(dict(version=1, ops=ops, outputs=["x40"],
                      inputs=[dict(name="x0", dtype="f32", shape=[1000])])))

//--- layer.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [256, 1, 1024]},
            {"name": "w", "dtype": "f32", "shape": [1024, 1024]}],
 "ops": [{"out": "a", "op": "erf", "args": ["x"]},
         {"out": "p", "op": "multiply", "args": ["a", "w"]},
         {"out": "y", "op": "sum", "args": ["p"], "axes": [2]}]}

//--- scattered.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "a", "dtype": "f32", "shape": [16000000]},
            {"name": "b", "dtype": "f32", "shape": [16000000]},
            {"name": "c", "dtype": "f32", "shape": [16000000]},
            {"name": "i", "dtype": "i64", "shape": [16000000]}],
 "ops": [{"out": "s", "op": "fma", "args": ["a", "b", "c"]},
         {"out": "y", "op": "take", "args": ["s", "i"], "axis": 0}]}

//--- embedding.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "a", "dtype": "f32", "shape": [16000, 1000]},
            {"name": "b", "dtype": "f32", "shape": [16000, 1000]},
            {"name": "c", "dtype": "f32", "shape": [16000, 1000]},
            {"name": "i", "dtype": "i64", "shape": [16000]}],
 "ops": [{"out": "s", "op": "fma", "args": ["a", "b", "c"]},
         {"out": "y", "op": "take", "args": ["s", "i"], "axis": 0}]}

//--- passes.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1024, 1024]}],
 "ops": [{"out": "t", "op": "tan", "args": ["x"]},
         {"out": "u", "op": "sin", "args": ["t"]},
         {"out": "s", "op": "sum", "args": ["u"], "axes": AXES, "keepdims": true},
         {"out": "y", "op": "subtract", "args": ["u", "s"]}]}

//--- columns.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1024, 1024]}, {"name": "w", "dtype": "f32", "shape": [1024, 1]}],
 "ops": [{"out": "t", "op": "tan", "args": ["w"]},
         {"out": "u", "op": "add", "args": ["x", "t"]},
         {"out": "y", "op": "max", "args": ["u"], "axes": [AXIS]}]}

//--- materialized.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8]}],
 "ops": [{"out": "a", "op": "abs", "args": ["x"]},
         {"out": "m", "op": "materialize", "args": ["a"]},
         {"out": "y", "op": "exp", "args": ["m"]}]}

//--- stacked.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1000]}],
 "ops": [{"out": "a", "op": "sin", "args": ["x"]},
         {"out": "b", "op": "cos", "args": ["x"]},
         {"out": "y", "op": "concat", "args": ["a", "b"], "axis": 0}]}

//--- padded.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1000]}],
 "ops": [{"out": "y", "op": "pad", "args": ["x"], "axis": 0, "before": 2, "after": 2}]}

//--- interior.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1000]}],
 "ops": [{"out": "s", "op": "slice", "args": ["x"], "axis": 0, "start": 2, "stop": -2},
         {"out": "e", "op": "exp", "args": ["s"]},
         {"out": "y", "op": "slice_update", "args": ["x", "e"], "axis": 0, "start": 2}]}
