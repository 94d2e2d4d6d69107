// RUN: split-file %s %t
// RUN: %import %t/x.json | solder-opt --fold-views --merge-equal-tensors | FileCheck %s

// Equal maps merge, and then so do their users. Another constant makes another map.
// CHECK: arith.constant 2.0
// CHECK: %[[TWICE:.*]] = expr.reduce sum
// CHECK-NOT: arith.constant 2.0
// CHECK: arith.constant 3.0
// CHECK: %[[THRICE:.*]] = expr.reduce sum
// CHECK-NEXT: expr.map(%[[TWICE]], %[[TWICE]], %[[THRICE]])

//--- x.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8]}],
 "ops": [{"out": "a", "op": "multiply", "args": ["x", 2]},
         {"out": "s", "op": "sum", "args": ["a"]},
         {"out": "b", "op": "multiply", "args": ["x", 2]},
         {"out": "t", "op": "sum", "args": ["b"]},
         {"out": "c", "op": "multiply", "args": ["x", 3]},
         {"out": "u", "op": "sum", "args": ["c"]},
         {"out": "y", "op": "fma", "args": ["s", "t", "u"]}]}
