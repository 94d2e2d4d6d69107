// RUN: solder-opt %s --lower-copies | FileCheck %s

// One wait, as late as can be.
// CHECK-LABEL: @wait_after_the_loop
// CHECK: scf.for
// CHECK-NEXT: kernel.async_copy 4
// CHECK-NEXT: }
// CHECK-NEXT: kernel.load %arg0
// CHECK-NEXT: kernel.await_copies
// CHECK-NEXT: kernel.load %0
// CHECK-NOT: kernel.await_copies
func.func @wait_after_the_loop(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  scf.for %k = %i to %i step %i : i32 {
    kernel.copy 4 from %x[%i + 0] to %tile[%i + 0] : <f32, global>, i32 -> <f32, shared>, i32
  }
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  %1 = kernel.load %tile[%i + 0] : <f32, shared>, i32 -> f32
  kernel.barrier
  return
}

// CHECK-LABEL: @other_threads_read
// CHECK: kernel.await_copies
// CHECK-NEXT: kernel.barrier
func.func @other_threads_read(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  kernel.copy 4 from %x[%i + 0] to %tile[%i + 0] : <f32, global>, i32 -> <f32, shared>, i32
  kernel.barrier
  return
}

// CHECK-LABEL: @next_trip_reads
// CHECK: kernel.async_copy
// CHECK-NEXT: kernel.await_copies
// CHECK-NEXT: }
func.func @next_trip_reads(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  scf.for %k = %i to %i step %i : i32 {
    %1 = kernel.load %tile[%i + 0] : <f32, shared>, i32 -> f32
    kernel.copy 4 from %x[%i + 0] to %tile[%i + 0] : <f32, global>, i32 -> <f32, shared>, i32
  }
  return
}

// CHECK-LABEL: @shared_to_global
// CHECK-NEXT: kernel.alloc
// CHECK-NEXT: kernel.load
// CHECK-NEXT: kernel.store
// CHECK-NEXT: return
func.func @shared_to_global(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  kernel.copy 4 from %tile[%i + 0] to %x[%i + 0] : <f32, shared>, i32 -> <f32, global>, i32
  return
}
