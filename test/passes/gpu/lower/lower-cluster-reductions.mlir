// RUN: solder-opt %s --lower-cluster-reductions --split-input-file --verify-diagnostics | FileCheck %s

// No block is written to before all have started, and none is read before all have written.
// CHECK-LABEL: @four_blocks
// CHECK: kernel.alloc 4 : <f32, shared>
// CHECK: kernel.cluster_arrive {relaxed}
// CHECK: kernel.cluster_wait
// CHECK: kernel.cluster_store %arg0, block
// CHECK: kernel.cluster_arrive{{$}}
// CHECK-NEXT: kernel.cluster_wait
// CHECK-COUNT-4: kernel.load
func.func @four_blocks(%v: f32) -> f32
    attributes {kernel.launch = #kernel.launch<blocks 8 threads 32 cluster 4 resident 1>} {
  %0 = kernel.cluster_reduce %v over <[32] split [true]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return %0 : f32
}

// CHECK-LABEL: @no_reduction
// CHECK-NEXT: return
func.func @no_reduction()
    attributes {kernel.launch = #kernel.launch<blocks 8 threads 32 cluster 4 resident 1>} {
  return
}

// -----
func.func @no_launch(%v: f32) {
  // expected-error @+1 {{must be at the top level of a kernel with a launch attribute}}
  %0 = kernel.cluster_reduce %v over <[32] split [true]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return
}
