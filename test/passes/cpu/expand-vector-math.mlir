// RUN: solder-opt %s --split-input-file --expand-vector-math | FileCheck %s

module attributes {solder.target = {
    host_features = "+sse2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512bf16"}} {
  // CHECK-LABEL: @exp_in_two_registers
  // CHECK-COUNT-2: llvm.x86.avx512.mask.scalef.ps.512
  // CHECK-NOT: math.exp
  func.func @exp_in_two_registers(%x: vector<32xf32>) -> vector<32xf32> {
    %0 = math.exp %x : vector<32xf32>
    return %0 : vector<32xf32>
  }

  // CHECK-LABEL: @bf16_keeps_subnormals
  // CHECK: fpclass
  // CHECK: scf.if
  // CHECK:   arith.shrsi
  // CHECK: else
  // CHECK:   cvtne2ps2bf16
  func.func @bf16_keeps_subnormals(%x: vector<32xf32>) -> vector<32xbf16> {
    %0 = arith.truncf %x : vector<32xf32> to vector<32xbf16>
    return %0 : vector<32xbf16>
  }
}

// -----

// CHECK-LABEL: @portable
// CHECK-NOT: {{x86|math.fma|math.exp|llvm.call}}
// CHECK: return
func.func @portable(%x: vector<8xf32>) -> vector<8xf32> {
  %0 = math.exp %x : vector<8xf32>
  return %0 : vector<8xf32>
}

// CHECK-LABEL: @library
// CHECK: llvm.call @solder_map_sinf
// CHECK: llvm.call @solder_map_exp(
func.func @library(%x: vector<8xf32>, %y: f64) -> (vector<8xf32>, f64) {
  %0 = math.sin %x : vector<8xf32>
  %1 = math.exp %y : f64
  return %0, %1 : vector<8xf32>, f64
}

// Without the instruction, only an FMA that may round its product is split.
// CHECK-LABEL: @fmas
// CHECK: math.fma
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
func.func @fmas(%x: f32, %y: f32) -> (f32, f32) {
  %0 = math.fma %x, %y, %x : f32
  %1 = math.fma %x, %y, %y fastmath<contract> : f32
  return %0, %1 : f32, f32
}
