// RUN: split-file %s %t

// A kernel is named for its most telling ops, and for nothing that the user has named.
// RUN: solder dump %t/lookup.json | FileCheck %s --check-prefix=PLAIN --implicit-check-not=.file --implicit-check-not=.loc
// PLAIN: .entry solder_take_exp_sum_sqrt_0(

// With `line_info`, PTX has each op's line, and a file's name stays text.
// RUN: solder dump %t/lookup.json --options line_info | FileCheck %s --check-prefix=LINES
// LINES: .loc [[FILE:[0-9]+]] 4
// LINES: .loc {{[0-9]+}} 9
// LINES: ex2.approx
// LINES-DAG: .file {{[0-9]+}} "model.py"
// LINES-DAG: .file {{[0-9]+}} "a?b?c.py"

// A report gets its op's tag only once equal maps have been merged, so they share one.
// RUN: %import %t/twice.json | FileCheck %s --check-prefix=MAPS --implicit-check-not=site
// MAPS-COUNT-2: expr.report %{{.*}}, %{{.*}} of
// RUN: solder dump %t/twice.json --stage=fused | FileCheck %s --check-prefix=FUSED
// FUSED: %[[SITE:.*]] = expr.scalar site 3
// FUSED: expr.report {{.*}} at %[[SITE]]
// FUSED-NOT: expr.report

// The tag, the bound and the index leave in one store, so that two threads' never mix.
// RUN: solder dump %t/twice.json | FileCheck %s --check-prefix=STORE
// STORE: st.relaxed.gpu.global.v{{2.b64|4.b32}}
// STORE-NOT: st.relaxed

//--- lookup.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [50, 64]}, {"name": "i", "dtype": "i64", "shape": [8]}],
 "ops": [{"out": "a", "op": "take", "args": ["x", "i"], "axis": 0, "source": "model.py:4"},
         {"out": "b", "op": "multiply", "args": ["a", 3], "source": "model.py:5"},
         {"out": "c", "op": "exp", "args": ["b"], "source": "a\"b\nc.py:9"},
         {"out": "d", "op": "sum", "args": ["c"], "axes": [1], "source": "model.py:6"},
         {"out": "y", "op": "sqrt", "args": ["d"]}],
 "outputs": ["y"]}

//--- twice.json
{"version": 1,
 "inputs": [{"name": "x", "dtype": "f32", "shape": [50]}, {"name": "w", "dtype": "f32", "shape": [50]},
            {"name": "i", "dtype": "i64", "shape": [8]}],
 "ops": [{"out": "a", "op": "take", "args": ["x", "i"], "axis": 0},
         {"out": "b", "op": "take", "args": ["w", "i"], "axis": 0},
         {"out": "y", "op": "add", "args": ["a", "b"]}],
 "outputs": ["y"]}
