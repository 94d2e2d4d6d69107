// RUN: split-file %s %t

// RUN: %import %t/dot.json | solder-opt --fold-views --cse --contract-sums | FileCheck %s --check-prefix=DOT
// DOT: arith.mulf {{.*}} fastmath<contract>

// Products that an output, a max or a written sum sees.
// RUN: %import %t/seen.json | solder-opt --fold-views --cse --contract-sums | FileCheck %s --check-prefix=SEEN --implicit-check-not=fastmath
// SEEN-COUNT-3: arith.mulf

//--- dot.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8]},
            {"name": "w", "dtype": "f32", "shape": [8]}],
 "ops": [{"out": "p", "op": "multiply", "args": ["x", "w"]},
         {"out": "y", "op": "sum", "args": ["p"]}]}

//--- seen.json
{"version": 1, "outputs": ["p", "s", "m", "y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8]},
            {"name": "w", "dtype": "f32", "shape": [8]}],
 "ops": [{"out": "p", "op": "multiply", "args": ["x", "w"]},
         {"out": "s", "op": "sum", "args": ["p"]},
         {"out": "q", "op": "square", "args": ["x"]},
         {"out": "m", "op": "max", "args": ["q"]},
         {"out": "r", "op": "square", "args": ["w"]},
         {"out": "y", "op": "add", "args": ["r", "x"]}]}
