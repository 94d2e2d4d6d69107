// RUN: solder-opt %s --replace-cross-block-reduction --split-input-file --verify-diagnostics | FileCheck %s

// The workspaces go between the tensors and the scalars, and the write block into the last block.
// CHECK-LABEL: @last_block
// CHECK-SAME: argument<output 0>
// CHECK-SAME: %[[PARTIALS:[a-z0-9]+]]: !kernel.buffer<f32, global> {kernel.argument = #kernel.argument<workspace "32*s0">}
// CHECK-SAME: %[[COUNTERS:[a-z0-9]+]]: !kernel.buffer<i32, global> {kernel.argument = #kernel.argument<zeroed_workspace "4*s0">}
// CHECK-SAME: argument<scalar 0>
// CHECK-NOT: kernel.cooperative
// CHECK: kernel.store %{{.*}}, %[[PARTIALS]]
// CHECK: %[[LAST:.*]] = kernel.grid_arrive %[[COUNTERS]]
// CHECK: scf.if %[[LAST]]
// CHECK: %[[SUM:.*]] = kernel.grid_reduce(%[[PARTIALS]])
// CHECK: kernel.store %[[SUM]], %arg0
// CHECK-NEXT: }
func.func @last_block(%out: !kernel.buffer<f32, global> {kernel.argument = #kernel.argument<output 0>},
                      %scalar: i64 {kernel.argument = #kernel.argument<scalar 0>}) {
  %partials = kernel.alloc "8*s0" : <f32, global>
  %zero = arith.constant 0.0 : f32
  %i = kernel.block_id
  kernel.store %zero, %partials[%i + 0] : <f32, global>, i32, f32
  %0 = kernel.cross_block_reduce(%partials)[%i] parts %i pitch %i part %i tile %i of "s0"
      identity(%zero : f32) over <[32] split [true]> : (!kernel.buffer<f32, global>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  kernel.store %0, %out[%i + 0] : <f32, global>, i32, f32
  return
}

// A state of two members, as for argmax, which every block needs back.
// CHECK-LABEL: @grid_barrier
// CHECK-SAME: argument<workspace 32>{{.*}}argument<workspace 64>{{.*}}argument<zeroed_workspace 4>
// CHECK-SAME: kernel.cooperative
// CHECK: kernel.grid_barrier
// CHECK-NEXT: kernel.grid_reduce
func.func @grid_barrier() {
  %values = kernel.alloc 8 : <f32, global>
  %places = kernel.alloc 8 : <i64, global>
  %zero = arith.constant 0.0 : f32
  %first = arith.constant 0 : i64
  %i = kernel.block_id
  %0:2 = kernel.cross_block_reduce(%values, %places)[%i] parts %i pitch %i part %i tile %i of 1
      identity(%zero, %first : f32, i64) over <[32] split [true]> {everywhere}
      : (!kernel.buffer<f32, global>, !kernel.buffer<i64, global>) -> (f32, i64) {
  ^bb0(%a: f32, %j: i64, %b: f32, %k: i64):
    kernel.yield %a, %k : f32, i64
  }
  return
}

// CHECK-LABEL: @within_a_block(%arg0: f32) {
// CHECK: kernel.alloc 8 : <f32, shared>
// CHECK: kernel.block_reduce
func.func @within_a_block(%v: f32) {
  %tile = kernel.alloc 8 : <f32, shared>
  %0 = kernel.block_reduce %v over <[64] split [true]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return
}

// -----
func.func @in_a_branch(%c: i1, %i: i32, %zero: f32) {
  %partials = kernel.alloc 8 : <f32, global>
  scf.if %c {
    // expected-error @+1 {{must be at the kernel's top level}}
    %0 = kernel.cross_block_reduce(%partials)[%i] parts %i pitch %i part %i tile %i of 1
        identity(%zero : f32) over <[32] split [true]> : (!kernel.buffer<f32, global>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  }
  return
}

// -----
func.func @not_a_temporary(%partials: !kernel.buffer<f32, global>, %i: i32, %zero: f32) {
  // expected-error @+1 {{needs its partials in temporaries from kernel.alloc}}
  %0 = kernel.cross_block_reduce(%partials)[%i] parts %i pitch %i part %i tile %i of 1
      identity(%zero : f32) over <[32] split [true]> : (!kernel.buffer<f32, global>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return
}

// -----
func.func @blocks_meet_again(%i: i32, %zero: f32) {
  %partials = kernel.alloc 8 : <f32, global>
  // expected-error @+1 {{must be marked `everywhere`}}
  %0 = kernel.cross_block_reduce(%partials)[%i] parts %i pitch %i part %i tile %i of 1
      identity(%zero : f32) over <[32] split [true]> : (!kernel.buffer<f32, global>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  %1 = kernel.cross_block_reduce(%partials)[%i] parts %i pitch %i part %i tile %i of 1
      identity(%zero : f32) over <[32] split [true]> : (!kernel.buffer<f32, global>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return
}
