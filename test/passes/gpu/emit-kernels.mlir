// RUN: split-file %s %t

// RUN: %import %t/bias.json | %fuse --choose-schedules --emit-kernels | FileCheck %s --check-prefix=WIDE
// WIDE-COUNT-2: kernel.load {{.*}} -> vector<8xbf16>
// WIDE-NOT: kernel.load
// WIDE: kernel.store {{.*}} vector<8xbf16>

// RUN: %import %t/bias.json | %fuse | not solder-opt --emit-kernels 2>&1 | FileCheck %s --check-prefix=UNSCHEDULED
// UNSCHEDULED: has no schedule

// No access is wider than its alignment.
// RUN: %import %t/shifted.json | %fuse --choose-schedules --emit-kernels | FileCheck %s --check-prefix=SHIFTED
// SHIFTED-NOT: -> vector<4xf32>
// SHIFTED: kernel.store {{.*}} vector<4xf32>

// RUN: %import %t/huge.json | %fuse --choose-schedules --emit-kernels | FileCheck %s --check-prefix=HUGE
// HUGE: kernel.load {{.*}} <i8, global>, i64

// The address fits 32 bits, but not without its constant.
// RUN: %import %t/padded.json | %fuse --choose-schedules --emit-kernels | FileCheck %s --check-prefix=PADDED
// PADDED: kernel.load {{.*}} <i8, global>, i64

// Column sums ride along in the loop over rows.
// RUN: solder dump %t/counts.json --stage=kernel | FileCheck %s --check-prefix=COUNTS
// COUNTS: scf.for {{.*}} -> (i64, i64
// COUNTS: kernel.prefetch
// COUNTS: kernel.warp_reduce

// Each lane takes both pieces, so no load is masked.
// RUN: %import %t/rope.json | %fuse --choose-schedules --emit-kernels | FileCheck %s --check-prefix=PIECES
// PIECES: func.func
// PIECES-NOT: {{ if }}
// PIECES: return

// RUN: solder dump %t/transpose.json --stage=kernel | FileCheck %s --check-prefix=TILE
// TILE: kernel.copy 4 {{.*}} <f32, global>, i32 -> <f32, shared>
// TILE: kernel.barrier
// TILE: kernel.load {{.*}} <f32, shared>
// TILE: kernel.store {{.*}} <f32, global>, i32, vector<4xf32>

// A long row is read once, and its reduction climbs the ladder.
// RUN: solder dump %t/long.json --stage=kernel | FileCheck %s --check-prefix=LADDER
// LADDER: kernel.copy 4
// LADDER-NOT: kernel.load %arg
// LADDER: kernel.warp_reduce
// LADDER: kernel.block_reduce
// LADDER: kernel.cluster_reduce
// LADDER-NOT: kernel.load %arg
// LADDER: kernel.store %{{.*}}, %arg

// RUN: %import %t/short.json | %fuse --choose-schedules --emit-kernels | FileCheck %s --check-prefix=WARP
// WARP: kernel.warp_reduce
// WARP-NOT: kernel.{{block|cluster|cross_block}}_reduce

// RUN: %import %t/whole.json | %fuse --choose-schedules --emit-kernels | FileCheck %s --check-prefix=BLOCKS
// BLOCKS: %[[PARTIALS:.*]] = kernel.alloc 264 : <f32, global>
// BLOCKS: kernel.store %{{.*}}, %[[PARTIALS]]
// BLOCKS: kernel.cross_block_reduce(%[[PARTIALS]])

// A chunk of narrow integers is summed in 32 bits.
// RUN: solder dump %t/bytes.json --stage=kernel | FileCheck %s --check-prefix=NARROW
// NARROW: arith.addi {{.*}} : i32
// NARROW: arith.extsi {{.*}} : i32 to i64

// The second pass reads one tensor in place of two, unless rounding has changed what was written.
// RUN: %import %t/centred.json | %fuse --choose-schedules="schedules={*=keep:none}" --emit-kernels | FileCheck %s --check-prefix=BACK
// BACK: reads back
// RUN: sed s/f32/bf16/g %t/centred.json > %t/rounded.json
// RUN: %import %t/rounded.json | %fuse --choose-schedules="schedules={*=keep:none}" --emit-kernels | FileCheck %s --check-prefix=AGAIN
// RUN: %import %t/centred.json | %fuse --choose-schedules --emit-kernels | FileCheck %s --check-prefix=AGAIN
// AGAIN-NOT: reads back
// AGAIN: return

//--- centred.json
{"version": 1, "outputs": ["s", "y"],
 "inputs": [{"name": "a", "dtype": "f32", "shape": [512, 1024]},
            {"name": "b", "dtype": "f32", "shape": [512, 1024]}],
 "ops": [{"out": "s", "op": "add", "args": ["a", "b"]},
         {"out": "m", "op": "mean", "args": ["s"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "subtract", "args": ["s", "m"]}]}

//--- bias.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [64, 128]},
            {"name": "b", "dtype": "bf16", "shape": [128]}],
 "ops": [{"out": "y", "op": "add", "args": ["x", "b"]}]}

//--- shifted.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4097]}],
 "ops": [{"out": "y", "op": "slice", "args": ["x"], "axis": 0, "start": 1, "stop": null}]}

//--- huge.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "u8", "shape": [8589934592]}],
 "ops": [{"out": "y", "op": "bitwise_invert", "args": ["x"]}]}

//--- padded.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "u8", "shape": [1200, 1000000]}],
 "ops": [{"out": "a", "op": "slice", "args": ["x"], "axis": 1, "start": 0, "stop": 1},
         {"out": "p", "op": "pad", "args": ["a"], "axis": 0, "before": 1200, "after": 0, "value": 0},
         {"out": "y", "op": "max", "args": ["p"]}]}

//--- counts.json
{"version": 1, "outputs": ["r", "c"],
 "inputs": [{"name": "x", "dtype": "i64", "shape": [8192, 256]}],
 "ops": [{"out": "r", "op": "sum", "args": ["x"], "axes": [1]},
         {"out": "c", "op": "sum", "args": ["x"], "axes": [0]}]}

//--- rope.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4096, 128]}],
 "ops": [{"out": "a", "op": "slice", "args": ["x"], "axis": 1, "start": 0, "stop": 64},
         {"out": "b", "op": "slice", "args": ["x"], "axis": 1, "start": 64, "stop": 128},
         {"out": "y", "op": "concat", "args": ["b", "a"], "axis": 1}]}

//--- transpose.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [256, 256]}],
 "ops": [{"out": "y", "op": "permute_dims", "args": ["x"], "axes": [1, 0]}]}

//--- long.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [2048, 32768]}],
 "ops": [{"out": "m", "op": "max", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["x", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "s", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "divide", "args": ["e", "s"]}]}

//--- short.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [100000, 32]}],
 "ops": [{"out": "y", "op": "sum", "args": ["x"], "axes": [1]}]}

//--- whole.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1, 16777216]}],
 "ops": [{"out": "y", "op": "sum", "args": ["x"], "axes": [1]}]}

//--- bytes.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "i8", "shape": [4096, 256]}],
 "ops": [{"out": "y", "op": "sum", "args": ["x"], "axes": [1]}]}
