// RUN: solder-opt %s --split-off-transposes --split-input-file | FileCheck %s

// What is read crosswise is turned first.
// CHECK-LABEL: module
// CHECK: %[[T:.*]] = expr.buffer temporary
// CHECK: expr.fusion 262144 x 1
// CHECK: expr.write {{.*}}, %[[T]]["i0<262144>"]
// CHECK: expr.fusion 512 x 512
// CHECK: expr.read %[[T]]["512*i0<512> + i1<512>"]
%x = expr.buffer input 0 size 262144 align 16 : <f32>
%y = expr.buffer output 0 size 262144 align 16 : <f32>
expr.fusion 512 x 512 {
  %0 = expr.read %x["512*i0<512> + i1<512>"] : <f32> -> f32
  %1 = expr.read %x["i0<512> + 512*i1<512>"] : <f32> -> f32
  %v = arith.addf %0, %1 : f32
  %s = expr.fold sum %v : f32 -> f32
  expr.write %s, %y["i0<512>"] : f32 -> <f32>
}

// -----

// What is written crosswise is turned afterwards.
// CHECK-LABEL: module
// CHECK: %[[T:.*]] = expr.buffer temporary
// CHECK: expr.write {{.*}}, %[[T]]["512*i0<512> + i1<512>"]
// CHECK: expr.fusion 262144 x 1
// CHECK: expr.read %[[T]]["i0<262144>"]
%x = expr.buffer input 0 size 262144 align 16 : <f32>
%y = expr.buffer output 0 size 262144 align 16 : <f32>
expr.fusion 512 x 512 {
  %0 = expr.read %x["512*i0<512> + i1<512>"] : <f32> -> f32
  %v = arith.addf %0, %0 : f32
  %s = expr.fold sum %v : f32 -> f32
  %d = arith.divf %v, %s : f32
  expr.write %d, %y["i0<512> + 512*i1<512>"] : f32 -> <f32>
}

// -----

// Lanes can run across the rows, if all tensors lie that way.
// CHECK-LABEL: module
// CHECK-NOT: temporary
%x = expr.buffer input 0 size 262144 align 16 : <f32>
%y = expr.buffer output 0 size 262144 align 16 : <f32>
expr.fusion 512 x 512 {
  %0 = expr.read %x["i0<512> + 512*i1<512>"] : <f32> -> f32
  %v = arith.addf %0, %0 : f32
  %s = expr.fold sum %v : f32 -> f32
  %d = arith.divf %v, %s : f32
  expr.write %d, %y["i0<512> + 512*i1<512>"] : f32 -> <f32>
}

// -----

// A small tensor stays in the cache.
// CHECK-LABEL: module
// CHECK-NOT: temporary
%x = expr.buffer input 0 size 4096 align 16 : <f32>
%y = expr.buffer output 0 size 4096 align 16 : <f32>
expr.fusion 64 x 64 {
  %0 = expr.read %x["64*i0<64> + i1<64>"] : <f32> -> f32
  %1 = expr.read %x["i0<64> + 64*i1<64>"] : <f32> -> f32
  %v = arith.addf %0, %1 : f32
  %s = expr.fold sum %v : f32 -> f32
  expr.write %s, %y["i0<64>"] : f32 -> <f32>
}
