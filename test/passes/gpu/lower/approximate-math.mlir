// RUN: solder-opt %s --approximate-math | FileCheck %s

// CHECK-LABEL: @coarse_exp
// CHECK-NEXT: arith.constant 1.44269
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: kernel.approx exp2
// CHECK-NEXT: return
func.func @coarse_exp(%x: f32) -> f32 {
  %0 = math.exp %x fastmath<afn> : f32
  return %0 : f32
}

// CHECK-LABEL: @precise_exp
// CHECK-COUNT-2: math.fma
// CHECK: kernel.approx exp2
func.func @precise_exp(%x: f32) -> f32 {
  %0 = math.exp %x : f32
  return %0 : f32
}

// CHECK-LABEL: @coarse_quotient
// CHECK: %[[INVERSE:.*]] = kernel.approx reciprocal %arg1
// CHECK: arith.mulf %arg0, %[[INVERSE]]
func.func @coarse_quotient(%x: f32, %y: f32) -> f32 {
  %0 = arith.divf %x, %y fastmath<afn> : f32
  return %0 : f32
}

// CHECK-LABEL: @coarse_tanh
// CHECK: kernel.approx exp2
// CHECK: kernel.approx reciprocal
func.func @coarse_tanh(%x: f32) -> f32 {
  %0 = math.tanh %x fastmath<afn> : f32
  return %0 : f32
}

// CHECK-LABEL: @left_alone
// CHECK-NOT: kernel.approx
func.func @left_alone(%x: f32, %wide: f64, %narrow: bf16) {
  %0 = arith.divf %x, %x : f32
  %1 = math.tanh %x : f32
  %2 = math.sqrt %x : f32
  %3 = math.exp %wide fastmath<afn> : f64
  %4 = arith.extf %narrow : bf16 to f32
  return
}
