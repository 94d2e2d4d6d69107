// RUN: solder-opt %s --share-equal-fusions --split-input-file | FileCheck %s

// Tensors, host scalars and endings may differ. The original stands for both reductions.
// CHECK-LABEL: module
// CHECK: expr.begin_original 0
// CHECK-NEXT: expr.fusion
// CHECK-SAME: reductions = array<i32: 0, 1>
// CHECK: expr.end_original
// CHECK-NEXT: expr.repeat 0 {{\[}}[#kernel.argument<input 0>, #kernel.argument<scalar 2>, #kernel.argument<output 0>],
// CHECK-SAME: [#kernel.argument<input 1>, #kernel.argument<scalar 3>, #kernel.argument<output 1>]] {endings = ["late"]}
// CHECK-NOT: expr.fusion
%x0 = expr.buffer input 0 size 8 align 16 : <f32>
%x1 = expr.buffer input 1 size 8 align 16 : <f32>
%y0 = expr.buffer output 0 size 1 align 16 : <f32>
%y1 = expr.buffer output 1 size 1 align 16 : <f32>
expr.fusion 1 x 8 attributes {endings = ["early"], reductions = array<i32: 0>} {
  %0 = expr.read %x0["i1<8>"] : <f32> -> f32
  %1 = expr.scalar 2 : f32
  %2 = arith.mulf %0, %1 : f32
  %3 = expr.fold sum %2 : f32 -> f32
  expr.write %3, %y0[0] : f32 -> <f32>
}
expr.fusion 1 x 8 attributes {endings = ["late"], reductions = array<i32: 1>} {
  %0 = expr.read %x1["i1<8>"] : <f32> -> f32
  %1 = expr.scalar 3 : f32
  %2 = arith.mulf %0, %1 : f32
  %3 = expr.fold sum %2 : f32 -> f32
  expr.write %3, %y1[0] : f32 -> <f32>
}

// -----
// Each differs from the first in one thing: an alignment, a buffer's size, a role, an address, the
// order of operands, which buffers are the same, and which input the output overwrites.
// CHECK-LABEL: module
// CHECK-NOT: expr.repeat
%x = expr.buffer input 0 size 8 align 16 : <f32>
%z = expr.buffer input 1 size 8 align 16 : <f32>
%odd = expr.buffer input 2 size 8 align 4 : <f32>
%long = expr.buffer input 3 size 9 align 16 : <f32>
%t = expr.buffer temporary 0 size 8 align 16 : <f32>
%y = expr.buffer output 0 size 8 align 16 : <f32>
%onX = expr.buffer output 1 size 8 align 16 {aliases = array<i32: 0>, exact_aliases = array<i32: 0>} : <f32>
%onZ = expr.buffer output 2 size 8 align 16 {aliases = array<i32: 1>, exact_aliases = array<i32: 1>} : <f32>
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %z["i0<8>"] : <f32> -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %y["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %odd["i0<8>"] : <f32> -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %y["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %long["i0<8>"] : <f32> -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %y["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %t["i0<8>"] : <f32> -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %y["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %z["7 - i0<8>"] : <f32> -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %y["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %z["i0<8>"] : <f32> -> f32
  %2 = arith.subf %1, %0 : f32
  expr.write %2, %y["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %x["i0<8>"] : <f32> -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %y["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %z["i0<8>"] : <f32> -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %onX["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 {
  %0 = expr.read %x["i0<8>"] : <f32> -> f32
  %1 = expr.read %z["i0<8>"] : <f32> -> f32
  %2 = arith.subf %0, %1 : f32
  expr.write %2, %onZ["i0<8>"] : f32 -> <f32>
}

// -----
// Batches are equal only if all their instances are. The third's second instance is misaligned.
// CHECK-LABEL: module
// CHECK: expr.end_original
// CHECK-NEXT: expr.repeat 0 {{\[}}[#kernel.argument<output 0>, #kernel.argument<output 1>], [#kernel.argument<output 2>, #kernel.argument<output 3>]]
// CHECK-NEXT: expr.fusion
%y0 = expr.buffer output 0 size 8 align 16 : <f32>
%y1 = expr.buffer output 1 size 8 align 16 : <f32>
%y2 = expr.buffer output 2 size 8 align 16 : <f32>
%y3 = expr.buffer output 3 size 8 align 16 : <f32>
%y4 = expr.buffer output 4 size 8 align 16 : <f32>
%y5 = expr.buffer output 5 size 8 align 4 : <f32>
expr.fusion 8 x 1 attributes {instances = [[#kernel.argument<output 0>], [#kernel.argument<output 0>], [#kernel.argument<output 1>]]} {
  %0 = arith.constant 1.0 : f32
  expr.write %0, %y0["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 attributes {instances = [[#kernel.argument<output 2>], [#kernel.argument<output 2>], [#kernel.argument<output 3>]]} {
  %0 = arith.constant 1.0 : f32
  expr.write %0, %y2["i0<8>"] : f32 -> <f32>
}
expr.fusion 8 x 1 attributes {instances = [[#kernel.argument<output 4>], [#kernel.argument<output 4>], [#kernel.argument<output 5>]]} {
  %0 = arith.constant 1.0 : f32
  expr.write %0, %y4["i0<8>"] : f32 -> <f32>
}
