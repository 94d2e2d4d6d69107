// RUN: solder-opt %s --batch-fusions --split-input-file | FileCheck %s

// Four sizes and two factors become symbols. The largest instance comes first.
// CHECK-LABEL: module
// CHECK: expr.fusion "8*s0" x 1
// CHECK-SAME: instances = {{\[}}[#kernel.argument<input 1>, #kernel.argument<output 1>, #kernel.argument<size "s0">, #kernel.argument<size "s1">],
// CHECK-SAME: [#kernel.argument<input 1>, #kernel.argument<output 1>, #kernel.argument<size 8>,
// CHECK-SAME: [#kernel.argument<input 3>, #kernel.argument<output 3>, #kernel.argument<size 3>,
// CHECK: expr.eval "16*s1"
// CHECK-NOT: expr.fusion
%x0 = expr.buffer input 0 size 8 align 16 : <f32>
%y0 = expr.buffer output 0 size 8 align 16 : <f32>
%x1 = expr.buffer input 1 size 64 align 16 : <f32>
%y1 = expr.buffer output 1 size 64 align 16 : <f32>
%x2 = expr.buffer input 2 size 16 align 16 : <f32>
%y2 = expr.buffer output 2 size 16 align 16 : <f32>
%x3 = expr.buffer input 3 size 24 align 16 : <f32>
%y3 = expr.buffer output 3 size 24 align 16 : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x0["i0<8>"] : <f32> -> f32
  %1 = arith.constant 3.0 : f32
  %2 = arith.mulf %0, %1 : f32
  expr.write %2, %y0["i0<8>"] : f32 -> <f32>
}
expr.fusion 64 x 1 {
  %0 = expr.read %x1["i0<64>"] : <f32> -> f32
  %1 = arith.constant 2.0 : f32
  %2 = arith.mulf %0, %1 : f32
  expr.write %2, %y1["i0<64>"] : f32 -> <f32>
}
expr.fusion 16 x 1 {
  %0 = expr.read %x2["i0<16>"] : <f32> -> f32
  %1 = arith.constant 2.0 : f32
  %2 = arith.mulf %0, %1 : f32
  expr.write %2, %y2["i0<16>"] : f32 -> <f32>
}
expr.fusion 24 x 1 {
  %0 = expr.read %x3["i0<24>"] : <f32> -> f32
  %1 = arith.constant 2.0 : f32
  %2 = arith.mulf %0, %1 : f32
  expr.write %2, %y3["i0<24>"] : f32 -> <f32>
}

// -----
// Each reads what the one before wrote.
// CHECK-LABEL: module
// CHECK-NOT: instances
%x0 = expr.buffer input 0 size 8 align 16 : <f32>
%y0 = expr.buffer output 0 size 8 align 16 : <f32>
%x1 = expr.buffer input 1 size 8 align 16 : <f32>
%y1 = expr.buffer output 1 size 8 align 16 : <f32>
%x2 = expr.buffer input 2 size 8 align 16 : <f32>
%y2 = expr.buffer output 2 size 8 align 16 : <f32>
%x3 = expr.buffer input 3 size 8 align 16 : <f32>
%y3 = expr.buffer output 3 size 8 align 16 : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %y3["i0<8>"] : <f32> -> f32
  expr.write %0, %y0["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %y0["i0<8>"] : <f32> -> f32
  expr.write %0, %y1["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %y1["i0<8>"] : <f32> -> f32
  expr.write %0, %y2["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %y2["i0<8>"] : <f32> -> f32
  expr.write %0, %y3["i0<8>"] : f32 -> <f32>
}

// -----
// One walks backwards, and three are too few.
// CHECK-LABEL: module
// CHECK-NOT: instances
%x0 = expr.buffer input 0 size 8 align 16 : <f32>
%y0 = expr.buffer output 0 size 8 align 16 : <f32>
%x1 = expr.buffer input 1 size 8 align 16 : <f32>
%y1 = expr.buffer output 1 size 8 align 16 : <f32>
%x2 = expr.buffer input 2 size 8 align 16 : <f32>
%y2 = expr.buffer output 2 size 8 align 16 : <f32>
%x3 = expr.buffer input 3 size 8 align 16 : <f32>
%y3 = expr.buffer output 3 size 8 align 16 : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x0["i0<8>"] : <f32> -> f32
  expr.write %0, %y0["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x1["i0<8>"] : <f32> -> f32
  expr.write %0, %y1["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x2["7 - i0<8>"] : <f32> -> f32
  expr.write %0, %y2["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x3["i0<8>"] : <f32> -> f32
  expr.write %0, %y3["i0<8>"] : f32 -> <f32>
}

// -----
// Four are alike, but only two can run at a time. That is too few.
// CHECK-LABEL: module
// CHECK-NOT: instances
// CHECK: expr.fusion 8 x 1
// CHECK-NOT: instances
// CHECK: expr.fusion 16 x 1
// CHECK-NOT: instances
// CHECK: expr.fusion 8 x 1
// CHECK-NOT: instances
// CHECK: expr.fusion 16 x 1
%x0 = expr.buffer input 0 size 8 align 16 : <f32>
%t0 = expr.buffer temporary 0 size 8 align 16 : <f32>
%y0 = expr.buffer output 0 size 8 align 16 : <f32>
%x1 = expr.buffer input 1 size 16 align 16 : <f32>
%t1 = expr.buffer temporary 1 size 16 align 16 : <f32>
%y1 = expr.buffer output 1 size 16 align 16 : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x0["i0<8>"] : <f32> -> f32
  expr.write %0, %t0["i0<8>"] : f32 -> <f32>
}
expr.fusion 16 x 1 {
  %0 = expr.read %x1["i0<16>"] : <f32> -> f32
  expr.write %0, %t1["i0<16>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %t0["i0<8>"] : <f32> -> f32
  expr.write %0, %y0["i0<8>"] : f32 -> <f32>
}
expr.fusion 16 x 1 {
  %0 = expr.read %t1["i0<16>"] : <f32> -> f32
  expr.write %0, %y1["i0<16>"] : f32 -> <f32>
}
