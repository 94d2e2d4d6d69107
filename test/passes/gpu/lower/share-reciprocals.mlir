// RUN: solder-opt %s --share-reciprocals | FileCheck %s

// One reciprocal, two FMAs for each quotient, and one branch to a loop of real divisions.
// CHECK-LABEL: @shared
// CHECK: arith.divf %cst{{.*}}, %arg2
// CHECK-COUNT-8: math.fma
// CHECK: scf.if
// CHECK: scf.for {{.*}} iter_args(%[[A:.*]] = %arg0, %[[B:.*]] = %arg1, %[[C:.*]] = %arg0, %[[D:.*]] = %arg1, %[[Y:.*]] = %arg2)
// CHECK-NEXT: %[[Q:.*]] = arith.divf %[[A]], %[[Y]]
// CHECK-NEXT: scf.yield %[[B]], %[[C]], %[[D]], %[[Q]], %[[Y]]
// CHECK-NOT: scf.if
func.func @shared(%x: f32, %w: f32, %y: f32) -> (f32, f32, f32, f32) {
  %0 = arith.divf %x, %y : f32
  %1 = arith.divf %w, %y : f32
  %2 = arith.divf %x, %y : f32
  %3 = arith.divf %w, %y : f32
  return %0, %1, %2, %3 : f32, f32, f32, f32
}

// CHECK-LABEL: @invariant
// CHECK: arith.divf %cst{{.*}}, %arg1
// CHECK: scf.for
// CHECK-COUNT-4: math.fma
func.func @invariant(%x: f32, %y: f32, %n: index) -> (f32, f32) {
  %0:2 = scf.for %i = %n to %n step %n iter_args(%a = %x, %b = %x) -> (f32, f32) {
    %1 = arith.divf %a, %y : f32
    %2 = arith.divf %b, %y : f32
    scf.yield %1, %2 : f32, f32
  }
  return %0#0, %0#1 : f32, f32
}

// Too few quotients, a chain of them, a power of two, and f64.
// CHECK-LABEL: @left_alone
// CHECK-NOT: math.fma
func.func @left_alone(%x: f32, %few: f32, %y: f32, %wide: f64) {
  %0 = arith.divf %x, %few : f32
  %1 = arith.divf %y, %few : f32
  %four = arith.constant 4.0 : f32
  %2 = arith.divf %x, %y : f32
  %3 = arith.divf %2, %y : f32
  %4 = arith.divf %3, %y : f32
  %5 = arith.divf %4, %y : f32
  %6 = arith.divf %x, %four : f32
  %7 = arith.divf %y, %four : f32
  %8 = arith.divf %0, %four : f32
  %9 = arith.divf %1, %four : f32
  %10 = arith.divf %wide, %wide : f64
  %11 = arith.divf %wide, %wide : f64
  %12 = arith.divf %wide, %wide : f64
  %13 = arith.divf %wide, %wide : f64
  return
}
