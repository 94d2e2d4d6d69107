// RUN: split-file %s %t

// The norm's kernel stores the factor, which is all that the product reads beside its weights.
// RUN: %import %t/norm.json | %fuse | FileCheck %s --check-prefix=STORED
// So does a quantization's.
// RUN: sed 's/"sum", "args": \["square"/"max_abs", "args": ["x"/' %t/norm.json | %import - \
// RUN:   | %fuse | FileCheck %s --check-prefix=STORED
// STORED: expr.fusion 1 x 128
// STORED: arith.divf
// STORED: expr.fusion 64 x 128
// STORED-NOT: arith.divf

// A few rows of weights can compute it themselves, and a maximum may belong to a softmax.
// RUN: sed 's/\[64, 128\]/[8, 128]/' %t/norm.json | %import - | %fuse | FileCheck %s
// RUN: sed 's/"sum", "args": \["square"/"max", "args": ["square"/' %t/norm.json | %import - \
// RUN:   | %fuse | FileCheck %s
// CHECK: expr.fusion 1 x 128
// CHECK: expr.fusion {{8|64}} x 128
// CHECK: arith.divf

//--- norm.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [128]},
            {"name": "w", "dtype": "f32", "shape": [64, 128]}],
 "ops": [{"out": "square", "op": "multiply", "args": ["x", "x"]},
         {"out": "total", "op": "sum", "args": ["square"], "axes": [0]},
         {"out": "normed", "op": "divide", "args": ["x", "total"]},
         {"out": "terms", "op": "multiply", "args": ["normed", "w"]},
         {"out": "y", "op": "sum", "args": ["terms"], "axes": [1]}]}
