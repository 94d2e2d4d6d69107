// RUN: split-file %s %t

// A short row is sorted in the kernel that reads it.
// RUN: %import %t/short.json | %fuse | FileCheck %s --check-prefix=SHORT --implicit-check-not=digit
// SHORT: expr.fusion 64 x 1000
// SHORT: expr.arrange
// SHORT-NOT: expr.fusion

// Its words are compared as doubles only where those are fast.
// RUN: solder dump %t/short.json --arch=sm_90 | FileCheck %s --check-prefix=DOUBLES
// DOUBLES: setp.{{.*}}.f64
// RUN: solder dump %t/short.json --arch=sm_89 | FileCheck %s --check-prefix=WORDS --implicit-check-not=.f64
// WORDS: setp.{{.*}}.u64

// A long one takes a pass for each byte of its keys.
// RUN: solder dump %t/long.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=LONG
// LONG: digit = array<i32: 0, 8>
// LONG: digit = array<i32: 8, 8>
// LONG-NOT: digit = array
// RUN: solder dump %t/long.json --arch=sm_90 --stage=kernel | FileCheck %s --check-prefix=MATCH
// MATCH: kernel.match

// The best few are found by folds alone.
// RUN: solder dump %t/few.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=FEW --implicit-check-not=expr.arrange
// FEW-COUNT-2: expr.fold min

// The best of a long row take one read of it, and sorts of short rows.
// RUN: solder dump %t/more.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=MORE --implicit-check-not=digit
// MORE: expr.fold min
// MORE: expr.arrange

//--- short.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 1000]}],
 "ops": [{"out": "y", "op": "sort", "args": ["x"], "axis": 1}],
 "outputs": ["y"]}
//--- long.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [2, 100000]}],
 "ops": [{"out": "y", "op": "sort", "args": ["x"], "axis": 1}],
 "outputs": ["y"]}
//--- few.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4096, 256]}],
 "ops": [{"out": [null, "y"], "op": "top_k", "args": ["x"], "axis": 1, "k": 2}],
 "outputs": ["y"]}
//--- more.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 100000]}],
 "ops": [{"out": [null, "y"], "op": "top_k", "args": ["x"], "axis": 1, "k": 50}],
 "outputs": ["y"]}
