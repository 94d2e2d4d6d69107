// RUN: solder-opt %s --lower-byte-floats --split-input-file | FileCheck %s

// Neighbours share an instruction. It saturates, so what may overflow is corrected.
// CHECK-LABEL: func.func @pair(%arg0: f32, %arg1: f32) -> (i8, i8)
// CHECK: kernel.encode_pair f8E4M3FN %arg0, %arg1
// CHECK-NOT: kernel.encode_pair
// CHECK: arith.constant 4.640000e+02
func.func @pair(%x: f32, %y: f32) -> (f8E4M3FN, f8E4M3FN) {
  %0 = arith.truncf %x : f32 to f8E4M3FN
  %1 = arith.truncf %y : f32 to f8E4M3FN
  return %0, %1 : f8E4M3FN, f8E4M3FN
}

// CHECK-LABEL: func.func @clamped
// CHECK: kernel.encode_pair
// CHECK-NOT: arith.select
func.func @clamped(%x: f32) -> f8E4M3FN {
  %low = arith.constant -448.0 : f32
  %high = arith.constant 448.0 : f32
  %0 = arith.maximumf %x, %low : f32
  %1 = arith.minimumf %0, %high : f32
  %2 = arith.truncf %1 : f32 to f8E4M3FN
  return %2 : f8E4M3FN
}

// The first is used before the second is known.
// CHECK-LABEL: func.func @apart
// CHECK: kernel.decode_pair f8E5M2
// CHECK: arith.negf
// CHECK: kernel.decode_pair f8E5M2
func.func @apart(%x: f8E5M2, %y: f8E5M2) -> (f32, f32) {
  %0 = arith.extf %x : f8E5M2 to f32
  %1 = arith.negf %0 : f32
  %2 = arith.extf %y : f8E5M2 to f32
  return %1, %2 : f32, f32
}

// CHECK-LABEL: func.func @wider
// CHECK-NEXT: arith.truncf %arg0 : f32 to bf16
func.func @wider(%x: f32) -> bf16 {
  %0 = arith.truncf %x : f32 to bf16
  return %0 : bf16
}

// -----
// A card without the instructions.
// CHECK-LABEL: func.func @older(%arg0: f32) -> i8
// CHECK-NOT: kernel.encode_pair
// CHECK-NOT: f8E
module attributes {solder.target = {capability = 80}} {
func.func @older(%x: f32) -> f8E4M3FN {
  %0 = arith.truncf %x : f32 to f8E4M3FN
  return %0 : f8E4M3FN
}
}
