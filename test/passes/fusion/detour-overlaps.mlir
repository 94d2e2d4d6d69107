// RUN: solder-opt %s --detour-overlaps --split-input-file | FileCheck %s

// Each element is read just where it is overwritten.
// CHECK-LABEL: module
// CHECK-NOT: temporary
%x = expr.buffer input 0 size 8 align 16 : <f32>
%y = expr.buffer output 0 size 8 align 16 {aliases = array<i32: 0>, exact_aliases = array<i32: 0>} : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  expr.write %0, %y["i0<8>"] : f32 -> <f32>
}

// -----
// Reversed in place.
// CHECK-LABEL: module
// CHECK: %[[STAGE:.*]] = expr.buffer temporary 0 size 8
// CHECK: expr.write %{{.*}}, %[[STAGE]]
// CHECK: the output overlaps an input
// CHECK-NEXT: expr.read %[[STAGE]]
%x = expr.buffer input 0 size 8 align 16 : <f32>
%y = expr.buffer output 0 size 8 align 16 {aliases = array<i32: 0>, exact_aliases = array<i32: 0>} : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x["7 - i0<8>"] : <f32> -> f32
  expr.write %0, %y["i0<8>"] : f32 -> <f32>
}

// -----
// The same index, but another address.
// CHECK-LABEL: module
// CHECK: %[[STAGE:.*]] = expr.buffer temporary 0 size 8
// CHECK: expr.write %{{.*}}, %[[STAGE]]
%x = expr.buffer input 0 size 8 align 16 : <f32>
%y = expr.buffer output 0 size 8 align 16 {aliases = array<i32: 0>} : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  expr.write %0, %y["i0<8>"] : f32 -> <f32>
}

// -----
// A later fusion still needs the old values.
// CHECK-LABEL: module
// CHECK: %[[STAGE:.*]] = expr.buffer temporary 0 size 8
// CHECK: expr.write %{{.*}}, %[[STAGE]]
%x = expr.buffer input 0 size 8 align 16 : <f32>
%y = expr.buffer output 0 size 8 align 16 {aliases = array<i32: 0>, exact_aliases = array<i32: 0>} : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  expr.write %0, %y["i0<8>"] : f32 -> <f32>
}
%z = expr.buffer output 1 size 8 align 16 : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  expr.write %0, %z["i0<8>"] : f32 -> <f32>
}
