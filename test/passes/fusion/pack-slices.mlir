// RUN: split-file %s %t
// DEFINE: %{pack} = %import - | solder-opt --fold-views --pack-slices

// It is reduced along its rows, so it is packed transposed.
// RUN: cat %t/swept.json | %{pack} | FileCheck %s --check-prefix=TURNED
// TURNED: expr.store {{.*}}packed first"} : <[32, 256], f32>

// RUN: sed 's/"axes": \[2\]/"axes": [0]/' %t/swept.json | %{pack} | FileCheck %s --check-prefix=PLAIN
// PLAIN: expr.store {{.*}}packed first"} : <[256, 32], f32>

// A whole matrix, and a slice that only a few rows go over.
// RUN: sed 's/1024/32/' %t/swept.json | %{pack} | FileCheck %s --check-prefix=LEFT
// RUN: sed 's/100,/4,/' %t/swept.json | %{pack} | FileCheck %s --check-prefix=LEFT
// LEFT-NOT: temporary
// LEFT: expr.reduce

//--- swept.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [100, 1, 32]},
            {"name": "w", "dtype": "f32", "shape": [256, 1024]}],
 "ops": [{"out": "s", "op": "slice", "args": ["w"], "axis": 1, "stop": 32},
         {"out": "p", "op": "multiply", "args": ["x", "s"]},
         {"out": "y", "op": "sum", "args": ["p"], "axes": [2]}]}
