// RUN: solder-opt %s --merge-copies | FileCheck %s

// A store elsewhere in the tile is no obstacle.
// CHECK-LABEL: @merges
// CHECK-NOT: kernel.load
// CHECK: kernel.copy 4 from %arg0[%arg1 + 0] to %0[%arg1 + 0] if %arg2
func.func @merges(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %0 = kernel.load %x[%i + 0] if %m : <f32, global>, i32 -> vector<4xf32>
  kernel.store %v, %tile[%i + 4] : <f32, shared>, i32, f32
  kernel.store %0, %tile[%i + 0] if %m : <f32, shared>, i32, vector<4xf32>
  return
}

// CHECK-LABEL: @neighbours_up_to_16_bytes
// CHECK: kernel.copy 4 from %arg0[%{{.*}} + 0]
// CHECK-NEXT: kernel.copy 2 from %arg0[%{{.*}} + 4]
// CHECK-NEXT: return
func.func @neighbours_up_to_16_bytes(%x: !kernel.buffer<f32, global> {kernel.alignment = 16}, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %c4 = arith.constant 4 : i32
  %j = arith.muli %i, %c4 : i32
  %0 = kernel.load %x[%j + 0] : <f32, global>, i32 -> f32
  kernel.store %0, %tile[%j + 0] : <f32, shared>, i32, f32
  %1 = kernel.load %x[%j + 1] : <f32, global>, i32 -> f32
  kernel.store %1, %tile[%j + 1] : <f32, shared>, i32, f32
  %2 = kernel.load %x[%j + 2] : <f32, global>, i32 -> f32
  kernel.store %2, %tile[%j + 2] : <f32, shared>, i32, f32
  %3 = kernel.load %x[%j + 3] : <f32, global>, i32 -> f32
  kernel.store %3, %tile[%j + 3] : <f32, shared>, i32, f32
  %4 = kernel.load %x[%j + 4] : <f32, global>, i32 -> f32
  kernel.store %4, %tile[%j + 4] : <f32, shared>, i32, f32
  %5 = kernel.load %x[%j + 5] : <f32, global>, i32 -> f32
  kernel.store %5, %tile[%j + 5] : <f32, shared>, i32, f32
  return
}

// CHECK-LABEL: @neighbours_not_aligned
// CHECK-COUNT-6: kernel.copy 1 from
func.func @neighbours_not_aligned(%x: !kernel.buffer<f32, global> {kernel.alignment = 4}, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %c4 = arith.constant 4 : i32
  %j = arith.muli %i, %c4 : i32
  %0 = kernel.load %x[%j + 0] : <f32, global>, i32 -> f32
  kernel.store %0, %tile[%j + 0] : <f32, shared>, i32, f32
  %1 = kernel.load %x[%j + 1] : <f32, global>, i32 -> f32
  kernel.store %1, %tile[%j + 1] : <f32, shared>, i32, f32
  %2 = kernel.load %x[%j + 2] : <f32, global>, i32 -> f32
  kernel.store %2, %tile[%j + 2] : <f32, shared>, i32, f32
  %3 = kernel.load %x[%j + 3] : <f32, global>, i32 -> f32
  kernel.store %3, %tile[%j + 3] : <f32, shared>, i32, f32
  %4 = kernel.load %x[%j + 4] : <f32, global>, i32 -> f32
  kernel.store %4, %tile[%j + 4] : <f32, shared>, i32, f32
  %5 = kernel.load %x[%j + 5] : <f32, global>, i32 -> f32
  kernel.store %5, %tile[%j + 5] : <f32, shared>, i32, f32
  return
}

// CHECK-LABEL: @source_written
// CHECK-NOT: kernel.copy
func.func @source_written(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  kernel.store %v, %x[%i + 0] : <f32, global>, i32, f32
  kernel.store %0, %tile[%i + 0] : <f32, shared>, i32, f32
  return
}

// CHECK-LABEL: @target_read
// CHECK-NOT: kernel.copy
func.func @target_read(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  %1 = kernel.load %tile[%i + 0] : <f32, shared>, i32 -> f32
  kernel.store %0, %tile[%i + 0] : <f32, shared>, i32, f32
  return
}

// CHECK-LABEL: @barrier_between
// CHECK-NOT: kernel.copy
func.func @barrier_between(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  kernel.barrier
  kernel.store %0, %tile[%i + 0] : <f32, shared>, i32, f32
  return
}

// CHECK-LABEL: @value_reused
// CHECK-NOT: kernel.copy
func.func @value_reused(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  kernel.store %0, %tile[%i + 0] : <f32, shared>, i32, f32
  kernel.store %0, %tile[%i + 1] : <f32, shared>, i32, f32
  return
}

// CHECK-LABEL: @zero_stored_where_masked
// CHECK-NOT: kernel.copy
func.func @zero_stored_where_masked(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %0 = kernel.load %x[%i + 0] if %m : <f32, global>, i32 -> f32
  kernel.store %0, %tile[%i + 0] : <f32, shared>, i32, f32
  return
}

// CHECK-LABEL: @type_changed
// CHECK-NOT: kernel.copy
func.func @type_changed(%x: !kernel.buffer<f32, global>, %i: i32, %m: i1, %v: f32) {
  %tile = kernel.alloc 64 : <f32, shared>
  %0 = kernel.load %x[%i + 0] : <f32, global>, i32 -> f32
  %1 = arith.bitcast %0 : f32 to i32
  %bits = kernel.alloc 64 : <i32, shared>
  kernel.store %1, %bits[%i + 0] : <i32, shared>, i32, i32
  return
}
