// RUN: split-file %s %t

// A row in registers: the pivot, then the differences from it and their squares.
// RUN: %import %t/short.json | %fuse --choose-schedules --expand-moments | FileCheck %s --check-prefix=TWO --implicit-check-not="fold moments"
// RUN: %import %t/long.json | %fuse --choose-schedules --expand-moments=always | FileCheck %s --check-prefix=TWO --implicit-check-not="fold moments"
// TWO-COUNT-3: expr.fold sum

// A row that would have to be read again.
// RUN: %import %t/long.json | %fuse --choose-schedules --expand-moments | FileCheck %s --check-prefix=ONE --implicit-check-not="fold sum"
// ONE: expr.fold moments

//--- short.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [4096, 1000]}],
 "ops": [{"out": "y", "op": "var", "args": ["x"], "axes": [1]}]}

//--- long.json
{"version": 1, "outputs": ["y"],
 "inputs": [{"name": "x", "dtype": "f32", "shape": [8, 10000000]}],
 "ops": [{"out": "y", "op": "var", "args": ["x"], "axes": [1]}]}
