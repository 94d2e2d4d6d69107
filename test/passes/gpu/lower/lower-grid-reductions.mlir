// RUN: solder-opt %s --lower-grid-reductions | FileCheck %s

// CHECK-LABEL: @two_partials_to_a_thread
// CHECK-NOT: scf.for
// CHECK-COUNT-2: kernel.load %arg0
// CHECK-NOT: kernel.load
// CHECK: kernel.warp_reduce
// CHECK: kernel.block_reduce
func.func @two_partials_to_a_thread(%partials: !kernel.buffer<f32, global>, %i: i32, %zero: f32) {
  %parts = arith.constant 100 : i32
  %0 = kernel.grid_reduce(%partials)[%i] parts %parts pitch %i
      identity(%zero : f32) over <[64] split [true]> : (!kernel.buffer<f32, global>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return
}

// The last block puts the counter back to zero.
// CHECK-LABEL: @arrive
// CHECK: kernel.barrier
// CHECK: kernel.atomic_add
// CHECK: %[[LAST:.*]] = arith.cmpi eq
// CHECK: kernel.store %c0_i32, %arg0[%arg1 + 0] if %[[LAST]]
// CHECK-NOT: kernel.await_flip
// CHECK: kernel.barrier
func.func @arrive(%counters: !kernel.buffer<i32, global>, %tile: i32, %parts: i32) -> i1 {
  %0 = kernel.grid_arrive %counters[%tile] of %parts : <i32, global>
  return %0 : i1
}

// CHECK-LABEL: @barrier
// CHECK: kernel.barrier
// CHECK: %[[OLD:.*]] = kernel.atomic_add
// CHECK: kernel.await_flip %[[OLD]]
// CHECK: kernel.barrier
func.func @barrier(%counters: !kernel.buffer<i32, global>, %i: i32) {
  kernel.grid_barrier %counters[%i] %i of %i : <i32, global>
  return
}
