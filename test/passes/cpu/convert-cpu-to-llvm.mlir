// RUN: solder-opt %s --convert-cpu-to-llvm | FileCheck %s

// CHECK: llvm.func @task(%[[SLOTS:.*]]: !llvm.ptr, %[[TASK:.*]]: i64, %[[SCRATCH:.*]]: !llvm.ptr)
// CHECK: %[[SLOT:.*]] = llvm.getelementptr %[[SLOTS]]
// CHECK: %[[OUT:.*]] = llvm.load %[[SLOT]] : !llvm.ptr -> !llvm.ptr
// CHECK: %[[OWN:.*]] = llvm.getelementptr %[[SCRATCH]]
// CHECK: %[[ID:.*]] = llvm.trunc %[[TASK]]
// CHECK: llvm.store %[[ID]], %[[OUT]]
// CHECK: llvm.store %[[ID]], %[[OWN]]
func.func @task(%out: !kernel.buffer<i32, global>) {
  %own = kernel.alloc 16 {offset = 64} : <i32, shared>
  %id = kernel.block_id
  %0 = builtin.unrealized_conversion_cast %out : !kernel.buffer<i32, global> to !llvm.ptr
  %1 = builtin.unrealized_conversion_cast %own : !kernel.buffer<i32, shared> to !llvm.ptr
  llvm.store %id, %0 : i32, !llvm.ptr
  llvm.store %id, %1 : i32, !llvm.ptr
  return
}
