// RUN: split-file %s %t
// DEFINE: %{split} = %import - | solder-opt --fold-views --split-short-runs --cse

// RUN: sed 's/OP/max/; s/SHAPE/512, 1024, 9, 9/' %t/x.json | %{split} | FileCheck %s --check-prefix=MAX
// MAX: %[[PARTS:.*]] = expr.reduce max %{{.*}} axes [0]
// MAX: expr.reduce max %[[PARTS]] axes [1, 2]

// The squares within each part, and those between the parts' means.
// RUN: sed 's/OP/var/; s/SHAPE/512, 1024, 9, 9/' %t/x.json | %{split} | FileCheck %s --check-prefix=VAR
// VAR: %[[MEANS:.*]] = expr.reduce moments %[[X:.*]] axes [0] :
// VAR: expr.reduce moments %[[MEANS]] axes [1, 2] {member = 1
// VAR: %[[SQUARES:.*]] = expr.reduce moments %[[X]] axes [0] {member = 1
// VAR: expr.reduce sum %[[SQUARES]] axes [1, 2]

// Runs that are whole vectors, long runs, few runs, and a small tensor.
// RUN: sed 's/OP/sum/; s/SHAPE/512, 1024, 8, 8/' %t/x.json | %{split} | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/OP/sum/; s/SHAPE/512, 64, 35, 35/' %t/x.json | %{split} | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/OP/sum/; s/SHAPE/4, 65536, 9, 9/' %t/x.json | %{split} | FileCheck %s --check-prefix=WHOLE
// RUN: sed 's/OP/sum/; s/SHAPE/64, 64, 9, 9/' %t/x.json | %{split} | FileCheck %s --check-prefix=WHOLE
// WHOLE: expr.reduce sum %{{.*}} axes [0, 2, 3]
// WHOLE-NOT: expr.reduce

//--- x.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "bf16", "shape": [SHAPE]}],
 "ops": [{"out": "y", "op": "OP", "args": ["x"], "axes": [0, 2, 3]}]}
