// RUN: split-file %s %t

// Blocks chain when a reduced value is broadcast back.
// RUN: %import %t/softmax.json | %fuse | FileCheck %s --check-prefix=CHAIN
// CHAIN: expr.fusion "s0" x "s1"
// CHAIN-NEXT: expr.read
// CHAIN-NEXT: expr.fold max
// CHAIN: expr.fold sum
// CHAIN: expr.write
// CHAIN-NOT: expr.fusion

// RUN: %import %t/softmax.json | solder-opt --fold-views --cse --form-fusions=write-block=not-last-axis | FileCheck %s --check-prefix=LAST
// LAST-COUNT-2: the settings keep its consumers apart
// LAST: only outputs remain
// LAST-NOT: expr.fusion

// RUN: %import %t/softmax.json | solder-opt --fold-views --cse --form-fusions=fuse=false | FileCheck %s --check-prefix=OFF
// OFF-COUNT-5: expr.fusion
// OFF-NOT: expr.fusion

// Each reduction can fall back to a fused read, a plain reduction and a fused write.
// RUN: solder dump %t/softmax.json --stage=fused --options schedule=unfused | FileCheck %s --check-prefix=FALLBACK
// FALLBACK: math.exp
// FALLBACK: expr.fusion
// FALLBACK-NEXT: expr.read
// FALLBACK-NEXT: expr.fold sum
// FALLBACK-NEXT: expr.write
// FALLBACK: expr.fusion
// FALLBACK: arith.divf

// RUN: %import %t/columns.json | solder-opt --fold-views --cse --form-fusions=write-block=not-last-axis | FileCheck %s --check-prefix=COLUMNS
// COLUMNS: expr.fusion 70 x 30
// COLUMNS-NOT: expr.fusion

// RUN: %import %t/columns.json | solder-opt --fold-views --cse --form-fusions=write-block=never | FileCheck %s --check-prefix=NEVER
// NEVER-COUNT-3: expr.fusion
// NEVER-NOT: expr.fusion

// No fusion is left for a value whose only read was folded away.
// RUN: %import %t/unread.json | %fuse | FileCheck %s --check-prefix=UNREAD
// UNREAD-NOT: temporary
// UNREAD: expr.fusion
// UNREAD-NOT: expr.f

// Views that keep each element in its row may lie anywhere.
// RUN: %import %t/groups.json | %fuse | FileCheck %s --check-prefix=VIEWS
// VIEWS: expr.fusion 8 x 18
// VIEWS-NOT: expr.fusion

// RUN: %import %t/crossed.json | %fuse | FileCheck %s --check-prefix=CROSSED
// CROSSED: expr.buffer temporary 0 size 8
// CROSSED: expr.fusion 8 x 16 attributes {endings = ["a consumer needs the results of other rows"], reductions = array<i32: 0>}
// CROSSED: expr.fusion 128 x 1

// The last division needs the first sum, but through the second one too.
// RUN: %import %t/cycle.json | %fuse | FileCheck %s --check-prefix=CYCLE
// CYCLE: expr.fusion 8 x 32 {{.*}}would form a cycle
// CYCLE: expr.fusion 32 x 8
// CYCLE-NOT: expr.fusion

// Whatever their order in the program, readers of the same data in the same order share a pass.
// RUN: %import %t/siblings.json | %fuse | FileCheck %s --check-prefix=SIBLINGS
// SIBLINGS: expr.fold min
// SIBLINGS-NOT: expr.read
// SIBLINGS: expr.fold argmax
// SIBLINGS: expr.fusion
// SIBLINGS: expr.fold sum
// SIBLINGS-NOT: expr.fusion

// A short reduction that feeds another is unrolled into it.
// RUN: %import %t/nested.json | %fuse | FileCheck %s --check-prefix=NESTED
// NESTED: expr.fusion 100 x 20
// NESTED-NOT: expr.fold max
// NESTED: expr.fold argmin
// NESTED-NOT: expr.fusion

// A computed value is computed at the gathered position.
// RUN: %import %t/gather.json | %fuse | FileCheck %s --check-prefix=GATHER
// GATHER: expr.fusion 32 x 1
// GATHER: expr.read {{.*}}8*i2<50>{{.*}} at(
// GATHER-NEXT: math.exp
// GATHER: expr.report
// GATHER-NOT: expr.fusion

// Left in one address, these reshapes' coefficients would overflow.
// RUN: %import %t/shuffled.json | %fuse | FileCheck %s --check-prefix=SHUFFLED
// SHUFFLED: it would take too long to compile
// SHUFFLED: expr.fusion

// RUN: %import %t/roll.json | %fuse | FileCheck %s --check-prefix=ROLL
// ROLL: expr.fusion "s0" x 1
// ROLL-NOT: expr.fusion

// A CPU writes a pooling window's elements from a kernel of their own.
// RUN: %import %t/windows.json --device cpu | %fuse | FileCheck %s --check-prefix=WINDOWS
// RUN: %import %t/windows.json | %fuse | FileCheck %s --check-prefix=WHOLE
// WINDOWS: runs too short to write

// A gather shares no loads with a reader of the same tensor.
// RUN: %import %t/strangers.json | %fuse | FileCheck %s --check-prefix=STRANGERS
// STRANGERS-COUNT-2: expr.fusion

// An output and its transpose come from one read.
// RUN: %import %t/layouts.json | %fuse | FileCheck %s --check-prefix=LAYOUTS
// LAYOUTS: expr.read
// LAYOUTS-NOT: expr.read

// An output that a fold comes from keeps to the fold's order, whatever lies behind both.
// RUN: %import %t/behind.json | %fuse | FileCheck %s --check-prefix=LAYOUTS
// RUN: sed 's/\["y", "s"\]/["x2", "s"]/' %t/behind.json > %t/beside.json
// RUN: %import %t/beside.json | %fuse | FileCheck %s --check-prefix=LAYOUTS

// The CPU transposes only what an elementwise kernel reads.
// RUN: %import %t/layouts.json --device cpu | %fuse | FileCheck %s --check-prefix=TWICE
// TWICE-COUNT-2: expr.read

// RUN: %import %t/turned.json --device cpu | %fuse | FileCheck %s --check-prefix=APART
// APART: a consumer transposes
// APART: expr.fusion 2100 x 1

// RUN: %import %t/turned.json | %fuse | FileCheck %s --check-prefix=WHOLE
// RUN: %import %t/columns.json --device cpu | %fuse | FileCheck %s --check-prefix=WHOLE
// WHOLE-NOT: temporary
// WHOLE: expr.fusion
// WHOLE-NOT: expr.fusion

//--- softmax.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": ["m", "n"]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["e", "s"]}]}

//--- behind.json
{"version": 1, "outputs": ["y", "s"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 24, 40]}],
 "ops": [{"out": "t", "op": "permute_dims", "args": ["x"], "axes": [0, 2, 1]},
         {"out": "x2", "op": "exp", "args": ["x"]},
         {"out": "y", "op": "negative", "args": ["t"]},
         {"out": "s", "op": "sum", "args": ["y"], "axes": [2]}]}

//--- columns.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [30, 70]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [0], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [0], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["e", "s"]}]}

//--- groups.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [2, 8, 9]},
            {"name": "w", "dtype": "f32", "shape": [8, 1]}],
 "ops": [{"out": "g", "op": "reshape", "args": ["x"], "shape": [2, 4, 18]},
         {"out": "m", "op": "max", "args": ["g"], "axes": [2], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["g", "m"]},
         {"out": "r", "op": "reshape", "args": ["d"], "shape": [2, 8, 9]},
         {"out": "f", "op": "flip", "args": ["r"], "axes": [2]},
         {"out": "y", "op": "multiply", "args": ["f", "w"]}]}

//--- crossed.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 16]}],
 "ops": [{"out": "s", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "f", "op": "flip", "args": ["s"], "axes": [0]},
         {"out": "d", "op": "subtract", "args": ["s", "f"]},
         {"out": "y", "op": "add", "args": ["x", "d"]}]}

//--- cycle.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 32]}],
 "ops": [{"out": "r", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "a", "op": "divide", "args": ["x", "r"]},
         {"out": "c", "op": "sum", "args": ["a"], "axes": [0], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["a", "c"]}]}

//--- siblings.json
{"version": 1, "outputs": ["a", "c", "b", "e"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [32, 32]}],
 "ops": [{"out": "a", "op": "min", "args": ["x"], "axes": [0]},
         {"out": "c", "op": "sum", "args": ["x"], "axes": [1]},
         {"out": "b", "op": "argmax", "args": ["x"], "axis": 0},
         {"out": "e", "op": "exp", "args": ["x"]}]}

//--- nested.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [100, 1, 3]},
            {"name": "c", "dtype": "f32", "shape": [20, 3]}],
 "ops": [{"out": "d", "op": "subtract", "args": ["x", "c"]},
         {"out": "s", "op": "max_abs", "args": ["d"], "axes": [2]},
         {"out": "y", "op": "argmin", "args": ["s"], "axis": 1}]}

//--- gather.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [50, 8]},
            {"name": "i", "dtype": "i64", "shape": [4]}],
 "ops": [{"out": "e", "op": "exp", "args": ["x"]},
         {"out": "y", "op": "take", "args": ["e", "i"], "axis": 0}]}

//--- shuffled.json
{"version": 1, "outputs": ["r3"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": ["m", "n"]}],
 "ops": [{"out": "t0", "op": "permute_dims", "args": ["x"], "axes": [1, 0]},
         {"out": "r0", "op": "reshape", "args": ["t0"], "shape": ["m", "n"]},
         {"out": "t1", "op": "permute_dims", "args": ["r0"], "axes": [1, 0]},
         {"out": "r1", "op": "reshape", "args": ["t1"], "shape": ["m", "n"]},
         {"out": "t2", "op": "permute_dims", "args": ["r1"], "axes": [1, 0]},
         {"out": "r2", "op": "reshape", "args": ["t2"], "shape": ["m", "n"]},
         {"out": "t3", "op": "permute_dims", "args": ["r2"], "axes": [1, 0]},
         {"out": "r3", "op": "reshape", "args": ["t3"], "shape": ["m", "n"]}]}

//--- roll.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": ["n"]}],
 "ops": [{"out": "a", "op": "slice", "args": ["x"], "axis": 0, "start": 1, "stop": null},
         {"out": "b", "op": "slice", "args": ["x"], "axis": 0, "start": 0, "stop": 1},
         {"out": "y", "op": "concat", "args": ["a", "b"], "axis": 0}]}

//--- windows.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 4, 8, 4]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1, 3], "keepdims": true},
         {"out": "y", "op": "subtract", "args": ["x", "m"]}]}

//--- strangers.json
{"version": 1, "outputs": ["y", "e"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [500]},
            {"name": "i", "dtype": "i64", "shape": [500]}],
 "ops": [{"out": "y", "op": "take", "args": ["x", "i"], "axis": 0},
         {"out": "e", "op": "exp", "args": ["x"]}]}

//--- layouts.json
{"version": 1, "outputs": ["y", "e"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [30, 70]}],
 "ops": [{"out": "e", "op": "exp", "args": ["x"]},
         {"out": "t", "op": "permute_dims", "args": ["e"], "axes": [1, 0]},
         {"out": "y", "op": "astype", "args": ["t"], "dtype": "f16"}]}

//--- turned.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [30, 70]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "y", "op": "permute_dims", "args": ["d"], "axes": [1, 0]}]}

//--- unread.json
{"version": 1, "inputs": [{"name": "x", "dtype": "f16", "shape": [9, 1028]}], "outputs": ["y"], "ops": [
 {"out": "rows", "op": "all", "args": ["x"], "axes": [1]},
 {"out": "some", "op": "any", "args": ["rows"]},
 {"out": "both", "op": "multiply", "args": ["rows", "some"]},
 {"out": "y", "op": "isinf", "args": ["both"]}]}
