// RUN: split-file %s %t

// RUN: %import %t/tall.json | %fuse --merge-column-sums | FileCheck %s --check-prefix=TALL
// TALL: expr.fusion 8192 x 4096 {{.*}}walkers = 264
// TALL: expr.accumulate %{{.*}}, %[[PARTIALS:.*]]["4096*i0<264> + i1<4096>"]
// TALL: expr.fusion 4096 x 264
// TALL-NEXT: expr.read %[[PARTIALS]]

// The partials would be as large as the data.
// RUN: %import %t/few.json | %fuse --merge-column-sums | FileCheck %s --check-prefix=FEW
// FEW: expr.fusion
// FEW-NOT: expr.accumulate

// RUN: %import %t/max.json | %fuse --merge-column-sums | FileCheck %s --check-prefix=MAX
// MAX: expr.accumulate max

// A partial result of this is no element.
// RUN: sed 's/"max", "args": \["x"\], "axes": \[0\]/"argmax", "args": ["x"], "axis": 0/' %t/max.json | %import - | %fuse --merge-column-sums | FileCheck %s --check-prefix=FEW

// Wider sums go to shared memory, as far as the card has room.
// RUN: sed 's/4096/16384/' %t/tall.json | %import - | %fuse --merge-column-sums --choose-schedules --emit-kernels | FileCheck %s --check-prefix=WIDE
// WIDE: kernel.alloc 16384 : <f32, shared>
// RUN: sed 's/4096/16384/; s/f32/f64/' %t/tall.json | %import - --arch=sm_86 | %fuse --merge-column-sums | FileCheck %s --check-prefix=FEW

//--- tall.json
{"version": 1, "outputs": ["y", "c"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8192, 4096]}],
 "ops": [{"out": "r", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "subtract", "args": ["x", "r"]},
         {"out": "c", "op": "sum", "args": ["x"], "axes": [0]}]}

//--- few.json
{"version": 1, "outputs": ["y", "c"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [100, 4096]}],
 "ops": [{"out": "r", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "subtract", "args": ["x", "r"]},
         {"out": "c", "op": "sum", "args": ["x"], "axes": [0]}]}

//--- max.json
{"version": 1, "outputs": ["y", "c"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8192, 4096]}],
 "ops": [{"out": "r", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "y", "op": "subtract", "args": ["x", "r"]},
         {"out": "c", "op": "max", "args": ["x"], "axes": [0]}]}
