// RUN: split-file %s %t

// A product contracts only if nothing else sees it.
// RUN: %import %t/products.json | solder-opt --fold-views --cse --simplify-arithmetic | FileCheck %s --check-prefix=FLAGS
// FLAGS: arith.mulf {{.*}} fastmath<contract>
// FLAGS: arith.mulf %{{[a-z0-9]+}}, %{{[a-z0-9]+}} : f32

// RUN: %import %t/products.json | solder-opt --fold-views --cse --simplify-arithmetic --form-fusions | FileCheck %s --check-prefix=FMA
// FMA: math.fma
// FMA: arith.subf

// A quotient that is rounded or cast to an integer stays exact.
// RUN: %import %t/quotients.json | solder-opt --fold-views --cse --simplify-arithmetic | FileCheck %s --check-prefix=DIVIDE
// DIVIDE: arith.divf {{.*}} fastmath<arcp>
// DIVIDE-NOT: fastmath

// RUN: %import %t/floored.json | solder-opt --fold-views --cse --simplify-arithmetic | FileCheck %s --check-prefix=FLOORED
// FLOORED: %[[EXACT:.*]] = arith.divf %{{[0-9]+}}, %arg1 : f32
// FLOORED-NEXT: math.roundeven %[[EXACT]]

// RUN: %import %t/widths.json | solder-opt --fold-views --cse --simplify-arithmetic | FileCheck %s --check-prefix=COARSE
// COARSE: math.exp {{.*}} fastmath<afn>
// COARSE-NOT: fastmath

//--- products.json
{"version": 1, "outputs": ["y", "z", "twice"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8]},
            {"name": "w", "dtype": "f32", "shape": [8]}],
 "ops": [{"out": "once", "op": "multiply", "args": ["x", "w"]},
         {"out": "y", "op": "add", "args": ["once", "x"]},
         {"out": "twice", "op": "square", "args": ["x"]},
         {"out": "z", "op": "subtract", "args": ["twice", "w"]}]}

//--- quotients.json
{"version": 1, "outputs": ["a", "f", "i"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8]}],
 "ops": [{"out": "a", "op": "divide", "args": [1.0, "x"]},
         {"out": "b", "op": "divide", "args": ["x", 3.0]},
         {"out": "f", "op": "floor", "args": ["b"]},
         {"out": "c", "op": "divide", "args": ["x", 5.0]},
         {"out": "i", "op": "astype", "args": ["c"], "dtype": "i32"}]}

//--- floored.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8]},
            {"name": "w", "dtype": "f32", "shape": [8]}],
 "ops": [{"out": "y", "op": "floor_divide", "args": ["x", "w"]}]}

//--- widths.json
{"version": 1, "outputs": ["y", "z"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8]}],
 "ops": [{"out": "a", "op": "exp", "args": ["x"]},
         {"out": "y", "op": "astype", "args": ["a"], "dtype": "bf16"},
         {"out": "z", "op": "tanh", "args": ["x"]}]}
