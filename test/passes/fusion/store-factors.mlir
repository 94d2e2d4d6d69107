// RUN: split-file %s %t
// DEFINE: %{store} = %import - | solder-opt --fold-views --merge-equal-tensors --contract-sums \
// DEFINE:   --form-fusions --store-factors

// Rows of 100 are padded to 104. The other factor lies as it should.
// RUN: cat %t/product.json | %{store} | FileCheck %s --check-prefix=PADDED
// PADDED: %[[STORED:.*]] = expr.buffer temporary 0 size 13312 align 16 : <bf16>
// PADDED: expr.fusion 12800 x 1 {{.*}}a large product loads it in tiles
// PADDED: expr.write %{{.*}}, %[[STORED]]
// PADDED: expr.fusion 103424 x 100
// PADDED: expr.read %[[STORED]]["{{.*}}104*
// PADDED-NOT: expr.fusion

// Aligned rows, few rows, few terms, and f32, whose rows of 100 are aligned.
// RUN: sed 's/100/96/' %t/product.json | %{store} | FileCheck %s --check-prefix=SAME
// RUN: sed 's/128,/16,/' %t/product.json | %{store} | FileCheck %s --check-prefix=SAME
// RUN: sed 's/808/200/' %t/product.json | %{store} | FileCheck %s --check-prefix=SAME
// RUN: sed 's/bf16/f32/' %t/product.json | %{store} | FileCheck %s --check-prefix=SAME
// SAME-NOT: temporary
// SAME: expr.fusion
// SAME-NOT: expr.fusion

// Bytes are stored along k, and read with their own sign.
// RUN: sed 's/bf16/u8/; s/100/96/' %t/product.json | %{store} | FileCheck %s --check-prefix=BYTES
// BYTES: %[[STORED:.*]] = expr.buffer temporary 0 size 77568 align 16 : <i8>
// BYTES: expr.fusion 103424 x 96
// BYTES: %[[BYTE:.*]] = expr.read %[[STORED]]
// BYTES: arith.extui %[[BYTE]]

//--- product.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [128, 100]},
            {"name": "w", "dtype": "bf16", "shape": [100, 808]}],
 "ops": [{"out": "y", "op": "matmul", "args": ["x", "w"]}]}
