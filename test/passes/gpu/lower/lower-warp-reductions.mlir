// RUN: solder-opt %s --lower-warp-reductions | FileCheck %s

// Only the lane bits along the split axis are exchanged.
// CHECK-LABEL: @columns
// CHECK-NOT: kernel.shuffle
// CHECK: kernel.shuffle %{{.*}} xor 8
// CHECK: arith.addf
// CHECK: kernel.shuffle %{{.*}} xor 16
// CHECK-NOT: kernel.shuffle
func.func @columns(%v: f32) -> f32 {
  %0 = kernel.warp_reduce %v over <[8, 16] split [false, true]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return %0 : f32
}

// CHECK-LABEL: @two_words
// CHECK-COUNT-2: kernel.shuffle %{{.*}} xor 1
// CHECK-NOT: kernel.shuffle
func.func @two_words(%v: f64) -> f64 {
  %0 = kernel.warp_reduce %v over <[2, 16] split [true, false]> : (f64) -> f64 {
  ^bb0(%a: f64, %b: f64):
    %s = arith.addf %a, %b : f64
    kernel.yield %s : f64
  }
  return %0 : f64
}

// CHECK-LABEL: @lanes_share_nothing
// CHECK-NOT: kernel.shuffle
// CHECK: return %arg0
func.func @lanes_share_nothing(%v: f32) -> f32 {
  %0 = kernel.warp_reduce %v over <[32, 4] split [false, true]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return %0 : f32
}
