// RUN: split-file %s %t

// A warp to a row, in registers.
// RUN: %import %t/short.json | %fuse --choose-schedules | FileCheck %s --check-prefix=WARP
// WARP: schedule = "lanes:columns rows:1 columns:8 {{.*}}threads:32 {{.*}}parts:1 {{.*}}keep:registers

// A forced schedule is adjusted until it can run.
// RUN: %import %t/short.json | %fuse --choose-schedules="schedules=*=threads:100" | FileCheck %s --check-prefix=FORCED
// FORCED: schedule = "{{.*}}threads:96 {{.*}}chunks:2

// Stored winners name every word, whatever the kind of kernel.
// RUN: %import %t/planes.json | %fuse --choose-schedules="schedules='*=lanes:rows rows:4 columns:1 depth:1 threads:1 groups:128 unroll:2 parts:1 join:cluster keep:none chunks:0 peel:0 stage:0 resident:1'" | FileCheck %s --check-prefix=STORED
// STORED: schedule = "rows:4 depth:1 groups:128 unroll:2 stage:0"

// RUN: %import %t/short.json | %fuse | not solder-opt --choose-schedules="schedules=*=treads:4" 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: cannot read 'treads:4' in a schedule

// A long odd row is peeled, and shared among a cluster where there are clusters.
// RUN: %import %t/long.json | %fuse --choose-schedules | FileCheck %s --check-prefix=CLUSTER
// CLUSTER: schedule = "{{.*}}columns:8 {{.*}}parts:2 join:cluster keep:shared {{.*}}peel:1 {{.*}}ahead:43

// RUN: %import %t/long.json --arch=sm_80 | %fuse --choose-schedules | FileCheck %s --check-prefix=AMPERE
// AMPERE: schedule = "{{.*}}parts:1 {{.*}}keep:shared

// One row gets the schedule that many get, though its weights are as large as it is.
// RUN: %import %t/weights.json | %fuse --choose-schedules=batch-invariant | FileCheck %s --check-prefix=INVARIANT
// INVARIANT: schedule = "lanes:columns rows:1 columns:4 depth:1 threads:512 groups:1 unroll:2 parts:1

// RUN: %import %t/batch.json | %fuse --choose-schedules=batch-invariant | FileCheck %s --check-prefix=INVARIANT

// One odd piece is enough, whichever it is.
// RUN: %import %t/ragged.json -s m=8 -s n=7 | %fuse --choose-schedules | FileCheck %s --check-prefix=RAGGED
// RAGGED: solder.guards = #expr.formulas<["s0 + s1 - {{.*}} - 1"

// RUN: %import %t/odd.json | %fuse --choose-schedules | FileCheck %s --check-prefix=ODD
// ODD: schedule = "{{.*}}stage:1

// Too few outputs to fill the GPU.
// RUN: %import %t/whole.json | %fuse --choose-schedules | FileCheck %s --check-prefix=GRID
// GRID: schedule = "{{.*}}parts:0 join:grid

// RUN: %import %t/whole.json | %fuse --choose-schedules=cross-block=false | FileCheck %s --check-prefix=LOCAL
// LOCAL: schedule = "{{.*}}join:cluster

// Vectors span neighbouring outputs.
// RUN: %import %t/columns.json | %fuse --choose-schedules | FileCheck %s --check-prefix=COLUMNS
// COLUMNS: schedule = "lanes:rows rows:4 columns:1
// COLUMNS-SAME: tuning_key = "in:f32 out:f32 acc:f32 vector:4 contiguous:0 length:4096 outputs:16384 reads:1 writes:1

// RUN: %import %t/tiny.json | %fuse --choose-schedules | FileCheck %s --check-prefix=KEY
// KEY: tuning_key = "in:bf16 out:bf16 acc:f32 vector:1 contiguous:1 length:32 outputs:16 

// What the choice assumed of symbolic sizes is recorded.
// RUN: %import %t/symbolic.json -s m=4096 -s n=1000 | %fuse --choose-schedules | FileCheck %s --check-prefix=GUARDS
// GUARDS: solder.guards = #expr.formulas<["-s1 + 4*(s1/4)", "-4*(s1/4) + 1024", "4*(s1/4) - 513"

// A transposed result needs vectors both ways, but not at the cost of batch invariance.
// RUN: %import %t/transposed.json | %fuse --choose-schedules | FileCheck %s --check-prefix=CROSSWISE
// CROSSWISE: schedule = "lanes:rows rows:4 columns:8 {{.*}}groups:8

// RUN: %import %t/transposed.json | %fuse --choose-schedules=batch-invariant | FileCheck %s --check-prefix=PLAIN
// PLAIN: schedule = "lanes:columns rows:1

// Small planes are transposed through the cache, and large ones through a tile.
// RUN: %import %t/planes.json | %fuse --choose-schedules | FileCheck %s --check-prefix=PLANES
// PLANES: schedule = "{{.*}}stage:0
// PLANES: schedule = "{{.*}}stage:1

// All pairs reuse both operands, and a few vectors against a matrix only that.
// RUN: %import %t/pairs.json | %fuse --order-axes --choose-schedules | FileCheck %s --check-prefix=PAIRS
// PAIRS: schedule = "lanes:columns rows:16 columns:4 depth:4
// RUN: sed 's/256/4/' %t/pairs.json | %import - | %fuse --order-axes --choose-schedules | FileCheck %s --check-prefix=FEW
// FEW: schedule = "lanes:columns rows:4 columns:4 depth:1

// A roll keeps its vectors, and its lines share their loads.
// RUN: %import %t/rolled.json | %fuse --choose-schedules | FileCheck %s --check-prefix=ROLLED
// ROLLED: schedule = "rows:4 depth:2

// Interleaved pieces fill a vector together.
// RUN: %import %t/interleaved.json | %fuse --choose-schedules | FileCheck %s --check-prefix=INTERLEAVED
// INTERLEAVED: schedule = "rows:4 depth:1

// Tall columns go in strips of 128 bytes, or of 256 if the pass is long, with registers to spare.
// RUN: %import %t/tall.json | %fuse --choose-schedules | FileCheck %s --check-prefix=NARROW
// NARROW: schedule = "lanes:rows rows:8 {{.*}}threads:32 groups:8 {{.*}}parts:66 join:grid {{.*}}resident:2
// RUN: sed s/100000/400000/ %t/tall.json > %t/taller.json
// RUN: %import %t/taller.json | %fuse --choose-schedules | FileCheck %s --check-prefix=WIDER
// WIDER: schedule = "lanes:rows rows:8 {{.*}}threads:16 groups:16 {{.*}}parts:132 join:grid {{.*}}resident:2

//--- tall.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [100000, 256]}],
 "ops": [{"out": "m", "op": "mean", "args": ["x"], "axes": [0], "keepdims": true},
         {"out": "y", "op": "subtract", "args": ["x", "m"]}]}

//--- pairs.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [256, 1, 64]},
            {"name": "c", "dtype": "f32", "shape": [4096, 64]}],
 "ops": [{"out": "d", "op": "subtract", "args": ["x", "c"]},
         {"out": "y", "op": "max_abs", "args": ["d"], "axes": [2]}]}

//--- rolled.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [512, 512]}],
 "ops": [{"out": "a", "op": "roll", "args": ["x"], "shifts": [1], "axes": [0]},
         {"out": "b", "op": "roll", "args": ["x"], "shifts": [1], "axes": [1]},
         {"out": "y", "op": "fma", "args": ["a", "b", "x"]}]}

//--- interleaved.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [65536, 1]}],
 "ops": [{"out": "a", "op": "negative", "args": ["x"]},
         {"out": "y", "op": "concat", "args": ["a", "x"], "axis": 1}]}

//--- short.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [65536, 1024]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["e", "s"]}]}

//--- long.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [2048, 50257]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["e", "s"]}]}

//--- weights.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1, 4096]},
            {"name": "w", "dtype": "f32", "shape": [4096]}],
 "ops": [{"out": "p", "op": "multiply", "args": ["x", "w"]},
         {"out": "y", "op": "sum", "args": ["p"], "axes": [1]}]}

//--- batch.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [640, 4096]},
            {"name": "w", "dtype": "f32", "shape": [4096]}],
 "ops": [{"out": "p", "op": "multiply", "args": ["x", "w"]},
         {"out": "y", "op": "sum", "args": ["p"], "axes": [1]}]}

//--- ragged.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": ["m"]},
            {"name": "w", "dtype": "f32", "shape": ["n"]}],
 "ops": [{"out": "c", "op": "concat", "args": ["x", "w"], "axis": 0},
         {"out": "y", "op": "sum", "args": ["c"], "axes": [0]}]}

//--- odd.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [100000, 9]}],
 "ops": [{"out": "y", "op": "sum", "args": ["x"], "axes": [1]}]}

//--- whole.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [3, 16777216]}],
 "ops": [{"out": "y", "op": "sum", "args": ["x"], "axes": [1]}]}

//--- columns.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [5000, 4100]}],
 "ops": [{"out": "y", "op": "sum", "args": ["x"], "axes": [0]}]}

//--- tiny.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [5, 17]}],
 "ops": [{"out": "y", "op": "sum", "args": ["x"], "axes": [1]}]}

//--- symbolic.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": ["m", "n"]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["e", "s"]}]}

//--- transposed.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f16", "shape": [4096, 256]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "y", "op": "permute_dims", "args": ["d"], "axes": [1, 0]}]}

//--- planes.json
{"version": 1, "outputs": ["y", "z"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4096, 12, 20]},
            {"name": "w", "dtype": "f32", "shape": [4096, 120, 20]}],
 "ops": [{"out": "y", "op": "permute_dims", "args": ["x"], "axes": [0, 2, 1]},
         {"out": "z", "op": "permute_dims", "args": ["w"], "axes": [0, 2, 1]}]}
