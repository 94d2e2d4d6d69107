// RUN: split-file %s %t

// RUN: %import %t/dot.json | solder-opt --fold-views --cse --contract-sums | FileCheck %s --check-prefix=DOT
// DOT: arith.mulf {{.*}} fastmath<contract>

// Products that an output, a max or a written sum sees.
// RUN: %import %t/seen.json | solder-opt --fold-views --cse --contract-sums | FileCheck %s --check-prefix=SEEN --implicit-check-not=fastmath
// SEEN-COUNT-3: arith.mulf

// TF32 is only for f32.
// RUN: %import %t/dot.json | solder-opt --fold-views --contract-sums=tf32 | FileCheck %s --check-prefix=TF32
// RUN: sed 's/f32/f64/' %t/dot.json | %import - | solder-opt --fold-views --contract-sums=tf32 \
// RUN:   | FileCheck %s --check-prefix=DOT
// TF32: arith.mulf {{.*}} fastmath<contract,afn>

// RUN: %import %t/bytes.json | solder-opt --fold-views --contract-sums | FileCheck %s --check-prefix=BYTES --implicit-check-not=arith.ext
// BYTES: ^bb0(%[[X:.*]]: i8, %[[W:.*]]: i8):
// BYTES-DAG: arith.extui %[[X]] : i8 to i32
// BYTES-DAG: arith.extsi %[[W]] : i8 to i32
// BYTES: arith.muli

// A factor that is more than a widening stays outside.
// RUN: sed 's/"op": "astype", "args": \["x"\], "dtype": "i32"/"op": "add", "args": ["x", "shift"]/' %t/bytes.json \
// RUN:   | %import - | solder-opt --fold-views --contract-sums | FileCheck %s --check-prefix=SHIFTED
// SHIFTED: arith.addi
// SHIFTED: ^bb0(%{{.*}}: i32, %{{.*}}: i8):

//--- bytes.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "u8", "shape": [4, 8]},
            {"name": "w", "dtype": "i8", "shape": [8, 6]},
            {"name": "shift", "dtype": "i32", "shape": [4, 8]}],
 "ops": [{"out": "a", "op": "astype", "args": ["x"], "dtype": "i32"},
         {"out": "b", "op": "astype", "args": ["w"], "dtype": "i32"},
         {"out": "y", "op": "matmul", "args": ["a", "b"]}]}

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
