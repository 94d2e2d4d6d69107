// RUN: split-file %s %t
// DEFINE: %{split} = %import - | solder-opt --fold-views --split-products --fold-views

// Each half is a product of its own, with its share of the bias, and one fusion has both.
// RUN: cat %t/gate.json | %{split} | FileCheck %s --check-prefix=HALVES
// HALVES-COUNT-2: expr.reduce sum {{.*}} -> <[8, 32], f32>
// HALVES-NOT: expr.reduce
// RUN: cat %t/gate.json | %{split} | %fuse | FileCheck %s --check-prefix=FUSED
// FUSED: expr.fusion 256 x 128
// FUSED-COUNT-2: expr.fold sum
// FUSED-NOT: expr.fusion

// So are the even columns and the odd ones.
// RUN: sed 's/"stop": 32/"step": 2/; s/"start": 32/"start": 1, "step": 2/' %t/gate.json \
// RUN:   | %{split} | FileCheck %s --check-prefix=HALVES

// Parts that overlap, parts that don't meet again, a whole that is needed too, and a plain sum.
// RUN: sed 's/"start": 32/"start": 31, "stop": 63/' %t/gate.json | %{split} \
// RUN:   | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/"outputs": \["y"\]/"outputs": ["gate", "up"]/' %t/gate.json | %{split} \
// RUN:   | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/"outputs": \["y"\]/"outputs": ["y", "h"]/' %t/gate.json | %{split} \
// RUN:   | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/"multiply", "args": \["x"/"add", "args": ["x"/' %t/gate.json | %{split} \
// RUN:   | FileCheck %s --check-prefix=WHOLE
// WHOLE: expr.reduce sum {{.*}} -> <[8, 64], f32>
// WHOLE-NOT: expr.reduce

//--- gate.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 1, 128]},
            {"name": "w", "dtype": "f32", "shape": [64, 128]},
            {"name": "b", "dtype": "f32", "shape": [64]}],
 "ops": [{"out": "terms", "op": "multiply", "args": ["x", "w"]},
         {"out": "p", "op": "sum", "args": ["terms"], "axes": [2]},
         {"out": "h", "op": "add", "args": ["p", "b"]},
         {"out": "gate", "op": "slice", "args": ["h"], "axis": 1, "stop": 32},
         {"out": "up", "op": "slice", "args": ["h"], "axis": 1, "start": 32},
         {"out": "s", "op": "sigmoid", "args": ["gate"]},
         {"out": "y", "op": "multiply", "args": ["s", "up"]}]}
