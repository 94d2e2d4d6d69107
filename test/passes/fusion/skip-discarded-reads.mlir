// RUN: split-file %s %t

// RUN: %import %t/masked.json | %fuse --skip-discarded-reads | FileCheck %s --check-prefix=MASKED
// MASKED: %[[KEEP:.*]] = arith.cmpi
// MASKED: expr.read {{.*}} needed %[[KEEP]]

// Both arms need the value.
// RUN: %import %t/both.json | %fuse --skip-discarded-reads | FileCheck %s --check-prefix=BOTH
// BOTH: expr.fusion
// BOTH-NOT: needed

// Waiting for a condition from memory would put one load behind another.
// RUN: %import %t/data.json | %fuse --skip-discarded-reads | FileCheck %s --check-prefix=DATA
// DATA: expr.fusion
// DATA-NOT: needed

// Asking for each column would make a read for each, where one for the row does.
// RUN: %import %t/row.json | %fuse --skip-discarded-reads | FileCheck %s --check-prefix=BOTH

//--- row.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 64]},
            {"name": "r", "dtype": "f32", "shape": [8, 1]}],
 "ops": [{"out": "i", "op": "arange", "args": [], "stop": 64, "dtype": "i32"},
         {"out": "c", "op": "less", "args": ["i", 10]},
         {"out": "w", "op": "where", "args": ["c", "r", 0.0]},
         {"out": "p", "op": "multiply", "args": ["w", "x"]},
         {"out": "y", "op": "sum", "args": ["p"], "axes": [1]}]}

//--- masked.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 64]}],
 "ops": [{"out": "i", "op": "arange", "args": [], "stop": 64, "dtype": "i32"},
         {"out": "c", "op": "less", "args": ["i", 10]},
         {"out": "e", "op": "exp", "args": ["x"]},
         {"out": "y", "op": "where", "args": ["c", "e", 0.0]}]}

//--- both.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 64]}],
 "ops": [{"out": "i", "op": "arange", "args": [], "stop": 64, "dtype": "i32"},
         {"out": "c", "op": "less", "args": ["i", 10]},
         {"out": "e", "op": "exp", "args": ["x"]},
         {"out": "y", "op": "where", "args": ["c", "e", "x"]}]}

//--- data.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 64]},
            {"name": "c", "dtype": "bool", "shape": [8, 64]}],
 "ops": [{"out": "y", "op": "where", "args": ["c", "x", 0.0]}]}
