// RUN: split-file %s %t

// RUN: %import %t/there.json | solder-opt --fold-views | FileCheck %s --check-prefix=CHAIN
// CHAIN: expr.view %{{.*}}["i1<4>", "2*i0<3> + 1"]
// CHAIN-NOT: expr.view

// A reshape and its inverse cancel, for symbolic sizes too.
// RUN: %import %t/back.json | solder-opt --fold-views | FileCheck %s --check-prefix=BACK
// BACK-NOT: expr.view
// BACK: expr.store

// The positions of a gather belong to its own index.
// RUN: %import %t/gather.json | solder-opt --fold-views | FileCheck %s --check-prefix=GATHER
// GATHER: %[[TAKEN:.*]] = expr.view %{{.*}}["i1<9>"] at
// GATHER: expr.view %[[TAKEN]]["-i0<4> + 3"]

//--- there.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4, 6]}],
 "ops": [{"out": "a", "op": "permute_dims", "args": ["x"], "axes": [1, 0]},
         {"out": "y", "op": "slice", "args": ["a"], "axis": 0, "start": 1, "stop": null, "step": 2}]}

//--- back.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": ["m", 6]}],
 "ops": [{"out": "a", "op": "reshape", "args": ["x"], "shape": [-1, 2]},
         {"out": "y", "op": "reshape", "args": ["a"], "shape": ["m", 6]}]}

//--- gather.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "i32", "shape": [9]},
            {"name": "i", "dtype": "i64", "shape": [4]}],
 "ops": [{"out": "a", "op": "take", "args": ["x", "i"], "axis": 0},
         {"out": "y", "op": "flip", "args": ["a"], "axes": [0]}]}
