// RUN: solder-opt %s --merge-launches --split-input-file | FileCheck %s

// The second kernel waits for the first, but the third may run beside it. Shared arguments are
// passed once, and each kernel counts its own blocks from 0.
// CHECK: func.func @first(
// CHECK-SAME: <input 0>
// CHECK-NOT: <input 0>
// CHECK-SAME: blocks "s0 + 3" threads 64
// CHECK-SAME: kernel.shared_bytes = 256
// CHECK: %[[ID:.*]] = kernel.block_id
// CHECK: scf.if
// CHECK: %[[OWN:.*]] = arith.subi %[[ID]], %c3_i32
// CHECK: arith.cmpi ult, %[[OWN]]
// CHECK-NEXT: scf.if
// CHECK-NEXT: kernel.load %arg0[%[[OWN]] + 0]
// CHECK: func.func @second(
// CHECK-NOT: func.func
!memory = !kernel.buffer<f32, global>
module attributes {solder.symbols = array<i64: 5>} {
func.func @first(%x: !memory {kernel.argument = #kernel.argument<input 0>},
                 %y: !memory {kernel.argument = #kernel.argument<temporary 0>})
    attributes {kernel.launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>} {
  %i = kernel.block_id
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  kernel.store %0, %y[%i + 0] : <f32, global>, i32, f32
  return
}
func.func @second(%x: !memory {kernel.argument = #kernel.argument<temporary 0>})
    attributes {kernel.launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>} {
  return
}
func.func @third(%x: !memory {kernel.argument = #kernel.argument<input 0>})
    attributes {kernel.launch = #kernel.launch<blocks "s0" threads 64 cluster 1 resident 1>,
                kernel.shared_bytes = 256} {
  %i = kernel.block_id
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  return
}
}

// -----
// An output that shares an input's memory must wait for that input's readers.
// CHECK: func.func @reads(
// CHECK: func.func @overwrites(
!memory = !kernel.buffer<f32, global>
%y = expr.buffer output 0 size 3 align 16 {aliases = array<i32: 1>} : <f32>
func.func @reads(%x: !memory {kernel.argument = #kernel.argument<input 1>})
    attributes {kernel.launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>} {
  return
}
func.func @overwrites(%x: !memory {kernel.argument = #kernel.argument<output 0>})
    attributes {kernel.launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>} {
  %i = kernel.block_id
  %0 = arith.constant 0.0 : f32
  kernel.store %0, %x[%i + 0] : <f32, global>, i32, f32
  return
}

// -----
// CHECK: func.func @small(
// CHECK: func.func @wider(
// CHECK: func.func @large(
// CHECK: func.func @clustered(
// CHECK: func.func @cooperative(
func.func @small() attributes {kernel.launch = #kernel.launch<blocks 2 threads 64 cluster 1 resident 1>} {
  return
}
func.func @wider() attributes {kernel.launch = #kernel.launch<blocks 2 threads 96 cluster 1 resident 1>} {
  return
}
func.func @large() attributes {kernel.launch = #kernel.launch<blocks 99999 threads 64 cluster 1 resident 1>} {
  return
}
func.func @clustered() attributes {kernel.launch = #kernel.launch<blocks 2 threads 64 cluster 2 resident 1>} {
  return
}
func.func @cooperative()
    attributes {kernel.launch = #kernel.launch<blocks 2 threads 64 cluster 1 resident 1>, kernel.cooperative} {
  return
}

// -----
// Where the same kernels meet again, the merged one is launched again. The code of `left` goes to
// its first launch that stays alone.
// CHECK: func.func @left(
// CHECK-SAME: blocks 4 threads 64
// CHECK: func.func private @left_1(
// CHECK-SAME: <temporary 0>
// CHECK-SAME: <temporary 2>
// CHECK-SAME: <temporary 3>
// CHECK-SAME: kernel.code = "left"
// CHECK: func.func @left_3(
// CHECK-SAME: blocks 2 threads 64
// CHECK: kernel.store
// CHECK: func.func private @left_4(
// CHECK-SAME: kernel.code = "left_3"
// CHECK-NOT: func.func
!memory = !kernel.buffer<f32, global>
#small = #kernel.launch<blocks 2 threads 64 cluster 1 resident 1>
func.func @left(%x: !memory {kernel.argument = #kernel.argument<temporary 9>},
                %y: !memory {kernel.argument = #kernel.argument<temporary 0>})
    attributes {kernel.launch = #small} {
  %i = kernel.block_id
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  kernel.store %0, %y[%i + 0] : <f32, global>, i32, f32
  return
}
func.func private @left_0(!memory {kernel.argument = #kernel.argument<temporary 9>},
                          !memory {kernel.argument = #kernel.argument<temporary 1>})
    attributes {kernel.launch = #small, kernel.code = "left"}
func.func private @left_1(!memory {kernel.argument = #kernel.argument<temporary 0>},
                          !memory {kernel.argument = #kernel.argument<temporary 2>})
    attributes {kernel.launch = #small, kernel.code = "left"}
func.func private @left_2(!memory {kernel.argument = #kernel.argument<temporary 0>},
                          !memory {kernel.argument = #kernel.argument<temporary 3>})
    attributes {kernel.launch = #small, kernel.code = "left"}
func.func private @left_3(!memory {kernel.argument = #kernel.argument<temporary 3>},
                          !memory {kernel.argument = #kernel.argument<temporary 4>})
    attributes {kernel.launch = #small, kernel.code = "left"}
func.func private @left_4(!memory {kernel.argument = #kernel.argument<temporary 4>},
                          !memory {kernel.argument = #kernel.argument<temporary 5>})
    attributes {kernel.launch = #small, kernel.code = "left"}
