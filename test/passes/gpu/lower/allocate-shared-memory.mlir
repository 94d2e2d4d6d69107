// RUN: solder-opt %s --allocate-shared-memory --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: kernel.shared_bytes = 48
// CHECK: kernel.alloc 3 {offset = 0 : i64}
// CHECK: kernel.alloc 100 : <f32, global>
// CHECK: kernel.alloc 4 {offset = 16 : i64}
func.func @packed() {
  %0 = kernel.alloc 3 : <bf16, shared>
  %1 = kernel.alloc 100 : <f32, global>
  %2 = kernel.alloc 4 : <f64, shared>
  return
}

// -----
// expected-error @+1 {{needs 400000 bytes of shared memory, but a block has 232448}}
func.func @too_much() {
  %0 = kernel.alloc 100000 : <f32, shared>
  return
}

// -----
// expected-error @+1 {{takes 400 bytes of shared memory, but was scheduled for 256}}
func.func @over_budget() attributes {kernel.shared_budget = 256} {
  %0 = kernel.alloc 100 : <f32, shared>
  return
}
