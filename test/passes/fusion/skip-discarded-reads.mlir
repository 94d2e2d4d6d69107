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
