// RUN: split-file %s %t

// A scan chains with the folds of its row.
// RUN: %import %t/shares.json | %fuse | FileCheck %s --check-prefix=CHAIN
// CHAIN: expr.fusion 4096 x 512
// CHAIN: expr.fold sum
// CHAIN: expr.prefix
// CHAIN-NOT: expr.fusion

// Scans along different axes share no kernel.
// RUN: %import %t/table.json | %fuse | FileCheck %s --check-prefix=APART
// APART: expr.prefix
// APART: expr.fusion
// APART: expr.prefix

// Where rows are many, no block waits for another.
// RUN: solder dump %t/shares.json --arch=sm_90 --stage=kernel | FileCheck %s --check-prefix=ROWS
// ROWS: func.func @solder_{{.*}}cumulative_sum_0
// ROWS-NOT: kernel.{{draw|collect}}

// A long row's tiles draw their numbers, publish their totals, and look back.
// RUN: solder dump %t/long.json --arch=sm_90 --stage=kernel | FileCheck %s --check-prefix=LONG
// LONG: kernel.draw
// LONG: kernel.atomic set
// LONG: kernel.collect
// LONG-NOT: func.func
// RUN: solder dump %t/long.json --arch=sm_90 | FileCheck %s --check-prefix=PTX
// PTX: st.relaxed.gpu
// PTX: ld.relaxed.gpu
// PTX-NOT: nanosleep
// RUN: sed s/1048576/67108864/ %t/long.json > %t/longer.json
// RUN: solder dump %t/longer.json --arch=sm_90 | FileCheck %s --check-prefix=PAUSE
// PAUSE: nanosleep
// RUN: solder dump %t/long.json --device=cuda-sim --stage=llvm | FileCheck %s --check-prefix=SIM
// SIM: call void @solder_sim_await_epoch

// RUN: solder dump %t/long.json --arch=sm_90 --stage=kernel --options cross_block=off | FileCheck %s --check-prefix=ROWS

// A long row that is needed twice stays in the registers of a cluster, where there are clusters.
// RUN: sed s/512/100000/ %t/shares.json > %t/wide.json
// RUN: solder dump %t/wide.json --arch=sm_90 --stage=fused | FileCheck %s --check-prefix=CLUSTER
// CLUSTER: parts:16 keep:registers
// RUN: solder dump %t/wide.json --arch=sm_80 --stage=fused | FileCheck %s --check-prefix=WALK
// WALK: parts:1 keep:none

// On the CPU a long row is shared among tasks, and a sum is carried in f64.
// RUN: solder dump %t/long.json --device=cpu --stage=fused | FileCheck %s --check-prefix=CPU
// CPU: staged:1
// CPU: expr.prefix({{.*}}) : (f64) -> f64

// Vectors don't speed up 64-bit integers, so a row of those must be longer to be worth two sweeps.
// RUN: sed s/f32/i64/ %t/long.json > %t/counts.json
// RUN: solder dump %t/counts.json --device=cpu --stage=fused | FileCheck %s --check-prefix=WHOLE
// WHOLE: staged:0

//--- shares.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4096, 512]}],
 "ops": [{"out": "total", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "p", "op": "divide", "args": ["x", "total"]},
         {"out": "y", "op": "cumulative_sum", "args": ["p"], "axis": 1}],
 "outputs": ["y"]}
//--- table.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [512, 512]}],
 "ops": [{"out": "down", "op": "cumulative_sum", "args": ["x"], "axis": 0},
         {"out": "y", "op": "cumulative_sum", "args": ["down"], "axis": 1}],
 "outputs": ["y"]}
//--- long.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [1048576]}],
 "ops": [{"out": "y", "op": "cumulative_sum", "args": ["x"], "axis": 0}],
 "outputs": ["y"]}
