// RUN: solder-opt %s --spread-instances --split-input-file | FileCheck %s

// A shared input is passed once, and each instance has its own workspace. Sizes become constants,
// and the guard on the batch's own symbol goes.
// CHECK-LABEL: module
// CHECK-SAME: solder.guards = #expr.formulas<["s0 - 2"]>
// CHECK: func.func @batch(
// CHECK-SAME: <input 0>
// CHECK-SAME: <output 0>
// CHECK-SAME: <workspace 20>
// CHECK-NOT: <input 0>
// CHECK-SAME: <output 1>
// CHECK-SAME: <workspace 8>
// CHECK-SAME: blocks 7 threads 64
// CHECK: %[[ID:.*]] = kernel.block_id
// CHECK: arith.cmpi ult, %[[ID]], %c5_i32
// CHECK: %[[FOUND:.*]]:5 = scf.if
// CHECK: scf.yield %arg0, %arg1, %arg2, %c5_i64, %c0_i32
// CHECK: scf.yield %arg0, %arg3, %arg4, %c2_i64, %c5_i32
// CHECK: %[[OWN:.*]] = arith.subi %[[ID]], %[[FOUND]]#4
// CHECK: kernel.store %{{.*}}, %[[FOUND]]#1[%[[OWN]] + 0]
!memory = !kernel.buffer<f32, global>
module attributes {solder.symbols = array<i64: 9, 5>, solder.guards = #expr.formulas<["s0 - 2", "8 - s1"]>} {
func.func @batch(%x: !memory {kernel.argument = #kernel.argument<input 0>},
                 %y: !memory {kernel.argument = #kernel.argument<output 0>},
                 %w: !memory {kernel.argument = #kernel.argument<workspace "4*s1">},
                 %n: i64 {kernel.argument = #kernel.argument<size "s1">})
    attributes {kernel.launch = #kernel.launch<blocks "s1" threads 64 cluster 1 resident 1>,
                kernel.instances = [
                  [#kernel.argument<input 0>, #kernel.argument<output 0>, #kernel.argument<size "s1">],
                  [#kernel.argument<input 0>, #kernel.argument<output 0>, #kernel.argument<size 5>],
                  [#kernel.argument<input 0>, #kernel.argument<output 1>, #kernel.argument<size 2>]]} {
  %i = kernel.block_id
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  kernel.store %0, %y[%i + 0] : <f32, global>, i32, f32
  return
}
}

// -----
// CHECK-LABEL: func.func @alone
// CHECK-NOT: scf.if
func.func @alone() attributes {kernel.launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>} {
  %i = kernel.block_id
  return
}
