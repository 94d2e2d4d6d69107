// RUN: solder-opt %s --fold-in-tiles --split-input-file | FileCheck %s

// CHECK-LABEL: module
// CHECK: %[[PARTIALS:.*]] = expr.buffer temporary 0 size [[TILES:[0-9]+]]
// CHECK: expr.fusion 1048576 x 1
// CHECK-SAME: stage:1
// CHECK: expr.write
// CHECK: expr.accumulate max %{{.*}}, %[[PARTIALS]]
// CHECK: expr.fusion 1 x [[TILES]]
// CHECK-NEXT: expr.read %[[PARTIALS]]
// CHECK-NEXT: expr.fold max
%x = expr.buffer input 0 size 1048576 align 16 : <f32>
%y = expr.buffer output 0 size 1048576 align 16 : <f32>
%top = expr.buffer output 1 size 1 align 4 : <f32>
expr.fusion 1 x 1048576 {
  %0 = expr.read %x["i1<1048576>"] : <f32> -> f32
  %1 = expr.fold max %0 : f32 -> f32
  expr.write %1, %top[0] : f32 -> <f32>
  expr.write %0, %y["1024*i1<1048576> - 1048575*(i1/1024)"] : f32 -> <f32>
}

// -----
// The transposed copy needs the fold's result.
// CHECK-LABEL: module
// CHECK-NOT: expr.accumulate
%x = expr.buffer input 0 size 1048576 align 16 : <f32>
%y = expr.buffer output 0 size 1048576 align 16 : <f32>
expr.fusion 1 x 1048576 {
  %0 = expr.read %x["i1<1048576>"] : <f32> -> f32
  %1 = expr.fold max %0 : f32 -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %y["1024*i1<1048576> - 1048575*(i1/1024)"] : f32 -> <f32>
}

// -----
// A stride, but no transpose.
// CHECK-LABEL: module
// CHECK-NOT: x 1 {
// CHECK-NOT: expr.accumulate
%x = expr.buffer input 0 size 2097152 align 16 : <f32>
%top = expr.buffer output 0 size 1 align 4 : <f32>
expr.fusion 1 x 1048576 {
  %0 = expr.read %x["2*i1<1048576>"] : <f32> -> f32
  %1 = expr.fold max %0 : f32 -> f32
  expr.write %1, %top[0] : f32 -> <f32>
}
