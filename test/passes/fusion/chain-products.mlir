// RUN: split-file %s %t
// DEFINE: %{chain} = %import - | solder-opt --fold-views --merge-equal-tensors --contract-sums \
// DEFINE:   --form-fusions --chain-products

// RUN: cat %t/chain.json | %{chain} | FileCheck %s --check-prefix=ONE
// ONE-NOT: temporary
// ONE: expr.fusion 1024 x 200
// ONE: %[[STEP:.*]] = expr.step 64
// ONE: expr.read {{.*}} at(%[[STEP]])
// ONE: %[[DOT:.*]] = expr.dot {{.*}} over %[[STEP]]
// ONE: %[[SCORE:.*]] = math.tanh %[[DOT]]
// ONE: expr.fold exp_dot %[[SCORE]] by
// ONE-NOT: expr.fold
// ONE-NOT: expr.fusion

// The scores, the weights or the maxima are needed too.
// RUN: sed 's/\["y"\]/["y", "s"]/' %t/chain.json | %{chain} | FileCheck %s --check-prefix=APART
// RUN: sed 's/\["y"\]/["y", "p"]/' %t/chain.json | %{chain} | FileCheck %s --check-prefix=APART
// RUN: sed 's/\["y"\]/["y", "m"]/' %t/chain.json | %{chain} | FileCheck %s --check-prefix=APART
// The weights are no softmax, or one along the other axis.
// RUN: sed 's/"exp"/"expm1"/' %t/chain.json | %{chain} | FileCheck %s --check-prefix=APART
// RUN: sed 's/\["e"\], "axes"/["d"], "axes"/' %t/chain.json | %{chain} \
// RUN:   | FileCheck %s --check-prefix=APART
// RUN: sed 's/"axes": \[1\]/"axes": [0]/' %t/chain.json | %{chain} \
// RUN:   | FileCheck %s --check-prefix=APART
// The factors are too wide for the tensor cores, and the rows too long for registers.
// RUN: sed 's/bf16/f32/' %t/chain.json | %{chain} | FileCheck %s --check-prefix=APART
// RUN: sed 's/64/512/' %t/chain.json | %{chain} | FileCheck %s --check-prefix=APART
// APART-NOT: expr.dot
// APART: expr.fold max
// APART-NOT: expr.dot

//--- chain.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "q", "dtype": "bf16", "shape": [16, 64]},
            {"name": "k", "dtype": "bf16", "shape": [64, 200]},
            {"name": "v", "dtype": "bf16", "shape": [200, 64]}],
 "ops": [{"out": "t", "op": "matmul", "args": ["q", "k"]},
         {"out": "s", "op": "tanh", "args": ["t"]},
         {"out": "m", "op": "max", "args": ["s"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["s", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "z", "op": "sum", "args": ["e"], "axes": [1], "keepdims": true},
         {"out": "p", "op": "divide", "args": ["e", "z"]},
         {"out": "y", "op": "matmul", "args": ["p", "v"]}]}
