// RUN: solder-opt %s --split-input-file --verify-diagnostics | solder-opt --split-input-file | FileCheck %s

// CHECK: kernel.launch = #kernel.launch<blocks "s0" threads 64 cluster 1 resident 1>
// CHECK: kernel.load %{{.*}}[%{{.*}} + 4] if %{{.*}} {readonly} : <f32, global>, i32 -> vector<4xf32>
// CHECK: kernel.warp_reduce %{{.*}} over <[32, 2] split [true, false]>
func.func @fine(%x: !kernel.buffer<f32, global>, %mask: i1, %v: f32)
    attributes {kernel.launch = #kernel.launch<blocks "s0" threads 64 cluster 1 resident 1>} {
  %t = kernel.thread_id
  %0 = kernel.load %x[%t + 4] if %mask {readonly} : <f32, global>, i32 -> vector<4xf32>
  %1 = kernel.warp_reduce %v over <[32, 2] split [true, false]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    kernel.yield %a : f32
  }
  return
}

// -----
func.func @wide(%x: !kernel.buffer<f32, global>, %i: i32) {
  // expected-error @+1 {{must move 1, 2, 4, 8 or 16 bytes, not 32}}
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> vector<8xf32>
  return
}

// -----
func.func @symbolic() {
  // expected-error @+1 {{needs a fixed size outside global memory}}
  %0 = kernel.alloc "s0" : <f32, shared>
  return
}

// -----
func.func @narrow(%x: !kernel.buffer<f16, global>, %y: !kernel.buffer<f16, shared>, %i: i32) {
  // expected-error @+1 {{must copy at least 4 bytes from global to shared memory}}
  kernel.async_copy 1 from %x[%i + 0] to %y[%i + 0] : <f16, global>, i32 -> <f16, shared>, i32
  return
}

// -----
func.func @one_sided(%v: f32) {
  // expected-error @+1 {{needs a combiner that takes two states}}
  %0 = kernel.block_reduce %v over <[64] split [true]> : (f32) -> f32 {
  ^bb0(%a: f32):
    kernel.yield %a : f32
  }
  return
}

// -----
// expected-error @+1 {{a partition's axes must tile whole warps}}
func.func private @ragged() attributes {p = #kernel.partition<[24, 4] split [true, false]>}

// -----
// expected-error @+1 {{has "kernel.cooperate" of an unknown name or type}}
func.func @misspelt() attributes {kernel.cooperate} {
  return
}
