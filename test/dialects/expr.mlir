// RUN: solder-opt %s --split-input-file --verify-diagnostics | solder-opt --split-input-file | FileCheck %s

// CHECK: expr.load %{{.*}} strides [8, 1] : <bf16> -> <["s0", 8], f32>
// CHECK: expr.view %{{.*}}["i1<s0>", "i0<8>"]
// CHECK: expr.reduce sum %{{.*}} axes [1]
%x = expr.buffer input 0 size "8*s0" align 16 : <bf16>
%0 = expr.load %x strides [8, 1] : <bf16> -> <["s0", 8], f32>
%1 = expr.view %0["i1<s0>", "i0<8>"] : (!expr.tensor<["s0", 8], f32>) -> !expr.tensor<[8, "s0"], f32>
%2 = expr.reduce sum %1 axes [1] : <[8, "s0"], f32> -> <[8], f32>

// -----
// CHECK: expr.fusion 4 x 8
// CHECK: expr.read %{{.*}}["8*i0<4> + i1<8> - 1"] guards ["i1<8> - 1"]
// CHECK: expr.fold argmax %{{.*}} : f32 -> i64
%x = expr.buffer input 0 size 32 align 16 : <f32>
%y = expr.buffer output 0 size 4 align 16 : <i64>
expr.fusion 4 x 8 {
  %0 = expr.read %x["8*i0<4> + i1<8> - 1"] guards ["i1<8> - 1"] : <f32> -> f32
  %1 = expr.fold argmax %0 : f32 -> i64
  expr.write %1, %y["i0<4>"] : i64 -> <i64>
}

// -----
// expected-error @+1 {{malformed formula: 8*}}
%x = expr.buffer input 0 size "8*" align 16 : <f32>

// -----
%x = expr.buffer input 0 size 8 align 16 : <f32>
// expected-error @+1 {{needs one stride for each axis}}
%0 = expr.load %x strides [1, 1] : <f32> -> <[8], f32>

// -----
%x = expr.buffer input 0 size 8 align 16 : <f32>
%0 = expr.load %x strides [1] : <f32> -> <[8], f32>
// expected-error @+1 {{uses an undefined variable in i1}}
%1 = expr.view %0["i1<8>"] : (!expr.tensor<[8], f32>) -> !expr.tensor<[8], f32>

// -----
%x = expr.buffer input 0 size 8 align 16 : <f32>
%0 = expr.load %x strides [1] : <f32> -> <[8], f32>
// expected-error @+1 {{has the wrong result shape}}
%1 = expr.reduce sum %0 axes [0] : <[8], f32> -> <[1], f32>

// -----
%x = expr.buffer input 0 size 8 align 16 : <f32>
%0 = expr.load %x strides [1] : <f32> -> <[8], f32>
// expected-error @+1 {{needs operands of the result's shape}}
%1 = expr.map(%0) : (!expr.tensor<[8], f32>) -> !expr.tensor<[4], f32> {
^bb0(%a: f32):
  expr.yield %a : f32
}

// -----
%x = expr.buffer input 0 size 8 align 16 : <f32>
expr.fusion 8 x 1 {
  // expected-error @+1 {{accesses a buffer of 'f32' as 'f16'}}
  %0 = expr.read %x["i0<8>"] : <f32> -> f16
}

// -----
%y = expr.buffer temporary 0 size 8 align 16 : <f32>
expr.fusion 8 x 8 {
  %0 = arith.constant 1.0 : f32
  // expected-error @+1 {{needs a fusion with walkers}}
  expr.accumulate %0, %y["i1<8>"] : f32 -> <f32>
}
