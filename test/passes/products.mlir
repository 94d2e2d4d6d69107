// RUN: split-file %s %t
// DEFINE: %{gpu} = solder explain - --device cuda-sim
// DEFINE: %{cpu} = env SOLDER_CPU_ISA=sse2 solder explain - --device cpu

// RUN: cat %t/linear.json | %{gpu} | FileCheck %s --check-prefix=CORES
// CORES: schedule cores:tensor
// CORES-NOT: schedule
// RUN: cat %t/linear.json | %{cpu} | FileCheck %s --check-prefix=TILES
// TILES: schedule tile:6x8
// TILES-NOT: schedule

// On the CPU a few rows take dot products, and few results of very long rows a plain reduction.
// RUN: sed 's/\[24,/[2,/' %t/linear.json | %{cpu} | FileCheck %s --check-prefix=DOTS
// DOTS: schedule tile:2x4
// RUN: sed 's/512/100000/; s/1024/24/' %t/linear.json | %{cpu} | FileCheck %s --check-prefix=PLAIN

// Both factors go from 16-byte loads to the instruction, with no shared memory between.
// RUN: solder dump %t/linear.json --arch=sm_80 | FileCheck %s --check-prefix=PTX
// PTX-NOT: .shared.{{[vb]}}
// PTX: ld.global.nc.v4
// PTX-NOT: .shared.{{[vb]}}
// PTX: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32

// Factors that no 16-bit float holds, a single row, terms that are no product, a forced schedule,
// and bits that must not depend on the number of rows.
// RUN: sed 's/"x", "dtype": "bf16"/"x", "dtype": "f32"/' %t/linear.json | %{gpu} \
// RUN:   | FileCheck %s --check-prefix=PLAIN
// RUN: sed 's/"x", "dtype": "bf16"/"x", "dtype": "f16"/' %t/linear.json | %{gpu} \
// RUN:   | FileCheck %s --check-prefix=PLAIN
// RUN: sed 's/\[24,/[1,/' %t/linear.json | %{gpu} | FileCheck %s --check-prefix=PLAIN
// RUN: sed 's/multiply/maximum/' %t/linear.json | %{gpu} | FileCheck %s --check-prefix=PLAIN
// RUN: sed 's/multiply/maximum/' %t/linear.json | %{cpu} | FileCheck %s --check-prefix=PLAIN
// RUN: cat %t/linear.json | env SOLDER_OPTIONS=schedule=cores:plain %{gpu} \
// RUN:   | FileCheck %s --check-prefix=PLAIN
// RUN: cat %t/linear.json | env SOLDER_OPTIONS=batch_invariant %{gpu} \
// RUN:   | FileCheck %s --check-prefix=PLAIN
// RUN: cat %t/linear.json | env SOLDER_OPTIONS=batch_invariant %{cpu} \
// RUN:   | FileCheck %s --check-prefix=PLAIN
// PLAIN: schedule lanes:

// Only the batch is contiguous, so lanes should run along that.
// RUN: cat %t/weighted.json | %{gpu} | FileCheck %s --check-prefix=PLAIN
// RUN: cat %t/weighted.json | %{cpu} | FileCheck %s --check-prefix=PLAIN

// Four-bit weights are never stored, nor converted one by one.
// RUN: cat %t/packed.json | %{gpu} | FileCheck %s --check-prefix=CORES
// RUN: solder dump %t/packed.json --arch=sm_80 \
// RUN:   | FileCheck %s --check-prefix=PAIRS --implicit-check-not=cvt.rn.f32
// PAIRS: fma.rn.bf16x2

// Less 7.3 they no longer fit, so the product is taken in f32 and then rounded.
// RUN: sed 's/"real", 8/"real", 7.3/' %t/packed.json | solder dump - --arch=sm_80 \
// RUN:   | FileCheck %s --check-prefix=SINGLY --implicit-check-not=fma.rn.bf16x2
// SINGLY: mma.sync

//--- linear.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [24, 1, 512]},
            {"name": "w", "dtype": "bf16", "shape": [1024, 512]}],
 "ops": [{"out": "terms", "op": "multiply", "args": ["x", "w"]},
         {"out": "y", "op": "sum", "args": ["terms"], "axes": [2]}]}

//--- weighted.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [64, 1, 50, 1000]},
            {"name": "w", "dtype": "bf16", "shape": [4, 50, 1000]}],
 "ops": [{"out": "terms", "op": "multiply", "args": ["x", "w"]},
         {"out": "y", "op": "sum", "args": ["terms"], "axes": [2]}]}

//--- packed.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [16, 1, 4096]},
            {"name": "p", "dtype": "u8", "shape": [8192, 2048, 1]},
            {"name": "s", "dtype": "bf16", "shape": [8192, 1]}],
 "ops": [{"out": "low", "op": "bitwise_and", "args": ["p", 15]},
         {"out": "high", "op": "bitwise_right_shift", "args": ["p", 4]},
         {"out": "both", "op": "concat", "args": ["low", "high"], "axis": 2},
         {"out": "q", "op": "reshape", "args": ["both"], "shape": [8192, 4096]},
         {"out": "real", "op": "astype", "args": ["q"], "dtype": "bf16"},
         {"out": "centred", "op": "subtract", "args": ["real", 8]},
         {"out": "w", "op": "multiply", "args": ["centred", "s"]},
         {"out": "y", "op": "vecdot", "args": ["x", "w"]}]}
