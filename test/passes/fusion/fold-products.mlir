// RUN: split-file %s %t
// DEFINE: %{fold} = %import - | solder-opt --fold-views --merge-equal-tensors --contract-sums \
// DEFINE:   --form-fusions --fold-products

// RUN: cat %t/total.json | %{fold} | FileCheck %s --check-prefix=ONE
// RUN: sed 's/bf16/f32/' %t/total.json | %{fold} | FileCheck %s --check-prefix=ONE
// ONE-NOT: temporary
// ONE: expr.fusion 128 x 1000
// ONE: %[[DOT:.*]] = expr.dot
// ONE: expr.fold max_and_exp_sum %[[DOT]]
// ONE-NOT: expr.fold
// ONE-NOT: expr.fusion

// The product or something of its size is needed too.
// RUN: sed 's/\["y"\]/["y", "s"]/' %t/total.json | %{fold} | FileCheck %s --check-prefix=APART
// RUN: sed 's/\["y"\]/["y", "e"]/' %t/total.json | %{fold} | FileCheck %s --check-prefix=APART
// It takes two passes.
// RUN: sed 's/"exp"/"expm1"/' %t/total.json | %{fold} | FileCheck %s --check-prefix=APART
// The product has few rows.
// RUN: sed 's/128,/16,/' %t/total.json | %{fold} | FileCheck %s --check-prefix=APART
// APART-NOT: expr.dot
// APART: expr.fold max
// APART-NOT: expr.dot

// No kernel but one of tiles can take it.
// RUN: cat %t/total.json | %{fold} | not solder-opt --choose-schedules=batch-invariant 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REFUSED
// REFUSED: no kind of kernel can take this dot product

//--- total.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [128, 96]},
            {"name": "w", "dtype": "bf16", "shape": [96, 1000]}],
 "ops": [{"out": "s", "op": "matmul", "args": ["x", "w"]},
         {"out": "m", "op": "max", "args": ["s"], "axes": [1], "keepdims": true},
         {"out": "d", "op": "subtract", "args": ["s", "m"]},
         {"out": "e", "op": "exp", "args": ["d"]},
         {"out": "y", "op": "sum", "args": ["e"], "axes": [1]}]}
