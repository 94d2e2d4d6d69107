// RUN: solder-opt %s --share-warp-partials | FileCheck %s --check-prefixes=CHECK,AUTO
// RUN: solder-opt %s --share-warp-partials=form=cyclic --cse | FileCheck %s --check-prefixes=CHECK,CYCLIC
// RUN: solder-opt %s --share-warp-partials=form=slots | FileCheck %s --check-prefixes=CHECK,SLOTS
// RUN: not solder-opt %s --share-warp-partials=form=atomics 2>&1 | FileCheck %s --check-prefix=ERROR
// ERROR: the form must be automatic, cyclic or slots

// CHECK-LABEL: @each_warp_owns_its_outputs
// CHECK-NEXT: return %arg0
func.func @each_warp_owns_its_outputs(%v: f32) -> f32 {
  %0 = kernel.block_reduce %v over <[32, 4] split [true, false]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return %0 : f32
}

// One tile. Round 0 stores, seven more add, and each ends at a barrier.
// CHECK-LABEL: @small_tile
// CYCLIC: kernel.alloc 32 : <f32, shared>
// CYCLIC: scf.if
// CYCLIC-NOT: kernel.load
// CYCLIC: kernel.store %arg0
// CYCLIC: kernel.barrier
// CYCLIC: scf.for %{{.*}} = %c0_i32 to %c7_i32
// CYCLIC: scf.if
// CYCLIC: kernel.load
// CYCLIC: arith.addf
// CYCLIC: kernel.store
// CYCLIC: kernel.barrier
// CYCLIC: kernel.load
// SLOTS: kernel.alloc 256 : <f32, shared>
// SLOTS: kernel.barrier
// SLOTS-NOT: kernel.barrier
// AUTO-SAME: one shared slot per warp
func.func @small_tile(%v: f32) -> f32 {
  %0 = kernel.block_reduce %v over <[32, 8] split [false, true]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return %0 : f32
}

// CHECK-LABEL: @large_tile
// AUTO-SAME: cyclic warp accumulation
// AUTO: kernel.alloc 256 : <f32, shared>
// AUTO: kernel.store %{{.*}} vector<4xf32>
func.func @large_tile(%v: f32) -> f32 {
  %0:4 = kernel.block_reduce %v, %v, %v, %v over <[64, 4] split [false, true]>
      : (f32, f32, f32, f32) -> (f32, f32, f32, f32) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return %0#3 : f32
}

// Warps are numbered along both split axes, so six of them share each of the two halves.
// CHECK-LABEL: @two_split_axes
// CYCLIC: kernel.alloc 64 : <f32, shared>
// CYCLIC: scf.for %{{.*}} = %c0_i32 to %c5_i32
// SLOTS: kernel.alloc 384 : <f32, shared>
func.func @two_split_axes(%v: f32) -> f32 {
  %0 = kernel.block_reduce %v over <[32, 2, 2, 3] split [false, true, false, true]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  return %0 : f32
}

// CHECK-LABEL: @in_a_loop
// SLOTS: kernel.barrier
// SLOTS: kernel.load
// SLOTS: kernel.barrier
func.func @in_a_loop(%v: f32, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %0 = kernel.block_reduce %v over <[64] split [true]> : (f32) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    kernel.yield %s : f32
  }
  }
  return
}
