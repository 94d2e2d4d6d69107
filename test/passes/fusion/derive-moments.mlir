// RUN: split-file %s %t
// DEFINE: %{derive} = solder-opt --fold-views --cse --derive-moments --fold-views --cse

// RUN: %import %t/spelled.json | %{derive} | FileCheck %s --check-prefix=SPELLED --implicit-check-not="reduce sum"
// SPELLED: expr.reduce moments %[[X:.*]] axes [1] :
// SPELLED: expr.reduce moments %[[X]] axes [1] {member = 1

// The centre is no mean, another tensor's mean, or the mean along another axis.
// RUN: %import %t/miscounted.json | %{derive} | FileCheck %s --implicit-check-not=moments
// RUN: %import %t/other-tensor.json | %{derive} | FileCheck %s --implicit-check-not=moments
// RUN: %import %t/other-axis.json | %{derive} | FileCheck %s --implicit-check-not=moments
// CHECK-COUNT-2: expr.reduce sum

//--- spelled.json
{"version": 1, "outputs": ["c", "v"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 64]},
            {"name": "w", "dtype": "f32", "shape": [64, 64]}],
 "ops": [{"out": "t", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "m", "op": "divide", "args": ["t", 64]},
         {"out": "c", "op": "subtract", "args": ["x", "m"]},
         {"out": "q", "op": "square", "args": ["c"]},
         {"out": "v", "op": "sum", "args": ["q"], "axes": [1]}]}

//--- miscounted.json
{"version": 1, "outputs": ["c", "v"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 64]},
            {"name": "w", "dtype": "f32", "shape": [64, 64]}],
 "ops": [{"out": "t", "op": "sum", "args": ["x"], "axes": [1], "keepdims": true},
         {"out": "m", "op": "divide", "args": ["t", 63]},
         {"out": "c", "op": "subtract", "args": ["x", "m"]},
         {"out": "q", "op": "square", "args": ["c"]},
         {"out": "v", "op": "sum", "args": ["q"], "axes": [1]}]}

//--- other-tensor.json
{"version": 1, "outputs": ["c", "v"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 64]},
            {"name": "w", "dtype": "f32", "shape": [64, 64]}],
 "ops": [{"out": "t", "op": "sum", "args": ["w"], "axes": [1], "keepdims": true},
         {"out": "m", "op": "divide", "args": ["t", 64]},
         {"out": "c", "op": "subtract", "args": ["x", "m"]},
         {"out": "q", "op": "square", "args": ["c"]},
         {"out": "v", "op": "sum", "args": ["q"], "axes": [1]}]}

//--- other-axis.json
{"version": 1, "outputs": ["c", "v"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 64]},
            {"name": "w", "dtype": "f32", "shape": [64, 64]}],
 "ops": [{"out": "t", "op": "sum", "args": ["x"], "axes": [0], "keepdims": true},
         {"out": "m", "op": "divide", "args": ["t", 64]},
         {"out": "c", "op": "subtract", "args": ["x", "m"]},
         {"out": "q", "op": "square", "args": ["c"]},
         {"out": "v", "op": "sum", "args": ["q"], "axes": [1]}]}
