// RUN: solder-opt %s --split-input-file --verify-diagnostics --convert-to-sim | FileCheck %s

// CHECK: llvm.func @accesses(%{{.*}}: !llvm.ptr, %[[THREAD:.*]]: i32, %{{.*}}: i32, %{{.*}}: !llvm.ptr)
// A masked access is checked only if it happens.
// CHECK-NOT: llvm.call
// CHECK: llvm.cond_br
// It is exclusive and read-only.
// CHECK: %[[KIND:.*]] = llvm.mlir.constant(12 : i64)
// CHECK: %[[FROM:.*]] = llvm.call @solder_sim_access({{.*}}, %[[KIND]])
// CHECK: llvm.load %[[FROM]] {{.*}} -> vector<4xf32>
// A shared buffer's own size bounds it.
// CHECK: %[[SIZE:.*]] = llvm.mlir.constant(512 : i64)
// CHECK: %[[TO:.*]] = llvm.call @solder_sim_access(%{{[0-9]+}}, %[[SIZE]],
// CHECK: llvm.store %{{.*}}, %[[TO]]
// CHECK: llvm.call @solder_sim_barrier
// CHECK: llvm.call @solder_sim_shuffle
// CHECK-NOT: llvm.call
// CHECK: llvm.return
func.func @accesses(%x: !kernel.buffer<f32, global>) {
  %tile = kernel.alloc 128 {offset = 16} : <f32, shared>
  %thread = kernel.thread_id
  %limit = arith.constant 7 : i32
  %mask = arith.cmpi slt, %thread, %limit : i32
  %0 = kernel.load %x[%thread + 0] if %mask {readonly} : <f32, global>, i32 -> vector<4xf32>
  kernel.store %0, %tile[%thread + 0] : <f32, shared>, i32, vector<4xf32>
  kernel.barrier
  %1 = kernel.shuffle %thread xor 16
  kernel.prefetch %x[%thread + 64] : <f32, global>, i32
  return
}

// -----

// CHECK: llvm.func @math
// CHECK: llvm.call @exp2f
// CHECK: llvm.call @expm1(
func.func @math() {
  %x = arith.constant 0.5 : f32
  %y = arith.constant 0.5 : f64
  %0 = kernel.approx exp2 %x
  %1 = math.expm1 %y : f64
  return
}

// -----

func.func @unallocated() {
  // expected-error @below {{must be expanded or allocated before the simulator can run it}}
  %tile = kernel.alloc 128 : <f32, shared>
  return
}

// -----

func.func @early_sum(%byte: i32) {
  %tiles = kernel.alloc 16384 {offset = 0} : <i8, shared>
  // expected-error @below {{has a result that is used before it is waited for}}
  %sums:4 = kernel.group_mma bf16 %tiles[%byte] by [%byte]
      {steps = 1 : i32, left_pitch = 8192 : i32, right_pitch = 1024 : i32}
      : <i8, shared> -> f32, f32, f32, f32
  %0 = arith.addf %sums#0, %sums#1 : f32
  kernel.await_mma 0
  return
}
