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

// The divisor is first scaled into the reciprocal's range.
// CHECK-LABEL: @fast_quotient
// CHECK: %[[SCALED:.*]] = arith.mulf %arg1
// CHECK: kernel.approx reciprocal %[[SCALED]]
func.func @fast_quotient(%x: f32, %y: f32) -> f32 {
  %0 = arith.divf %x, %y fastmath<arcp> : f32
  return %0 : f32
}

// Quotients that are only rounded share one exact reciprocal. One that is seen otherwise doesn't.
// CHECK-LABEL: @quantized
// CHECK-COUNT-3: arith.divf %cst
// CHECK: math.fma
// CHECK: arith.divf %arg0, %arg1
func.func @quantized(%x: f32, %y: f32) {
  %0 = arith.divf %x, %y : f32
  %1 = arith.divf %x, %y : f32
  %2 = arith.divf %x, %y : f32
  %3 = arith.divf %x, %y : f32
  %4 = math.roundeven %0 : f32
  %5 = math.roundeven %1 : f32
  %6 = math.trunc %2 : f32
  %7 = math.floor %3 : f32
  return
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
