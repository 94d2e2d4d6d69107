// RUN: solder-opt %s --expand-repeats --split-input-file --verify-diagnostics | FileCheck %s

// The original has become two kernels with a temporary between them. The repeat gets its own.
// CHECK: expr.buffer temporary 1 size 4
// CHECK-NOT: original
// CHECK: func.func @parts(
// CHECK: func.func @total(
// CHECK: func.func private @parts_1(
// CHECK-SAME: <input 1>
// CHECK-SAME: <temporary 1>
// CHECK-SAME: <workspace 64>
// CHECK-SAME: kernel.code = "parts", kernel.fusions = array<i32: 2>
// CHECK-NEXT: func.func private @total_2(
// CHECK-SAME: <output 1>
// CHECK-SAME: <temporary 1>
// CHECK-SAME: kernel.code = "total", kernel.fusions = array<i32: 3>
// CHECK-NOT: expr.repeat
!memory = !kernel.buffer<f32, global>
%t = expr.buffer temporary 0 size 4 align 16 : <f32>
expr.begin_original 0
func.func @parts(%x: !memory {kernel.argument = #kernel.argument<input 0>},
                 %p: !memory {kernel.argument = #kernel.argument<temporary 0>},
                 %w: !memory {kernel.argument = #kernel.argument<workspace 64>})
    attributes {kernel.launch = #kernel.launch<blocks 4 threads 64 cluster 1 resident 1>, kernel.fusions = array<i32: 0>} {
  return
}
func.func @total(%y: !memory {kernel.argument = #kernel.argument<output 0>},
                 %p: !memory {kernel.argument = #kernel.argument<temporary 0>})
    attributes {kernel.launch = #kernel.launch<blocks 1 threads 64 cluster 1 resident 1>, kernel.fusions = array<i32: 1>} {
  return
}
expr.end_original
expr.repeat 0 [[#kernel.argument<input 0>, #kernel.argument<output 0>],
               [#kernel.argument<input 1>, #kernel.argument<output 1>]] {renumbering = 2 : i32}

// -----
// It must not fall back on the original's input.
expr.begin_original 0
func.func @copy(%x: !kernel.buffer<f32, global> {kernel.argument = #kernel.argument<input 0>})
    attributes {kernel.launch = #kernel.launch<blocks 4 threads 64 cluster 1 resident 1>} {
  return
}
expr.end_original
// expected-error @+1 {{lacks its original, or one of that one's arguments}}
expr.repeat 0 [[], []]
