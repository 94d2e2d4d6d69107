// RUN: split-file %s %t

// A float sum sorts its positions and scans, so that it needs no atomics.
// RUN: solder dump %t/rows.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=SORTED --implicit-check-not="collide atomic"
// SORTED: expr.arrange
// SORTED: expr.prefix
// SORTED: expr.update add {{.*}} collide never

// Where any order will do, sm_90 adds four floats at once.
// RUN: solder dump %t/any.json --arch=sm_90 | FileCheck %s --check-prefix=HOPPER
// HOPPER: red.{{.*}}v4.f32
// RUN: solder dump %t/any.json --arch=sm_80 | FileCheck %s --check-prefix=AMPERE --implicit-check-not=v4.f32
// AMPERE: red.{{.*}}add.f32

// A thread takes several slices, and merges those with one position. Each stays a vector.
// RUN: solder dump %t/any.json --arch=sm_90 | FileCheck %s --check-prefix=RUNS --implicit-check-not=red.
// RUNS-COUNT-4: red.{{.*}}v4.f32

// Many wide slices are grouped by position first; few or narrow ones are not.
// RUN: sed 's/64\]/256]/; s/1000/100000/' %t/any.json > %t/wide.json
// RUN: solder dump %t/wide.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=GROUPED
// GROUPED: expr.fusion 98 x 1024
// GROUPED: expr.arrange
// GROUPED: collide atomic
// RUN: solder dump %t/any.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=FEW --implicit-check-not=expr.arrange

// Lanes run along a slice, even where the indices are the largest tensors.
// RUN: solder dump %t/edges.json --arch=sm_90 | FileCheck %s --check-prefix=HOPPER

// RUN: solder dump %t/rows.json --device=cpu --stage=fused | FileCheck %s --check-prefix=CPU --implicit-check-not=expr.arrange
// CPU: collide in_order

// Many updates of few elements go through bins, and few don't.
// RUN: solder dump %t/many.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=BINS
// BINS: collide binned
// BINS: expr.fold sum
// RUN: solder dump %t/few.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=FEW --implicit-check-not=binned
// FEW: collide atomic

//--- rows.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [100, 64]},
            {"name": "i", "dtype": "i64", "shape": [1000]},
            {"name": "v", "dtype": "f32", "shape": [1000, 64]}],
 "ops": [{"out": "y", "op": "scatter_at", "args": ["x", "i", "v"], "axes": [0], "combine": "add"}],
 "outputs": ["y"]}
//--- any.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [100, 64]},
            {"name": "i", "dtype": "i64", "shape": [1000]},
            {"name": "v", "dtype": "f32", "shape": [1000, 64]}],
 "ops": [{"out": "y", "op": "scatter_at", "args": ["x", "i", "v"], "axes": [0], "combine": "add", "any_order": true}],
 "outputs": ["y"]}
//--- edges.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1000, 16]},
            {"name": "from", "dtype": "i64", "shape": [100001]},
            {"name": "to", "dtype": "i64", "shape": [100001]}],
 "ops": [{"out": "v", "op": "take", "args": ["x", "from"], "axis": 0},
         {"out": "y", "op": "scatter_at", "args": ["x", "to", "v"], "axes": [0], "combine": "add", "any_order": true}],
 "outputs": ["y"]}
//--- many.json
{"version": 1,
 "inputs": [{"name": "i", "dtype": "i32", "shape": [1000000]}],
 "ops": [{"out": "y", "op": "bincount", "args": ["i"], "length": 256}],
 "outputs": ["y"]}
//--- few.json
{"version": 1,
 "inputs": [{"name": "i", "dtype": "i32", "shape": [1000]}],
 "ops": [{"out": "y", "op": "bincount", "args": ["i"], "length": 256}],
 "outputs": ["y"]}
