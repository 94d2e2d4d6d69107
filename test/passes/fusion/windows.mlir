// What `--form-fusions` makes of windows.

// RUN: solder-opt %s --form-fusions --split-input-file | FileCheck %s

// Overlapping windows are a stencil.
// CHECK-LABEL: module
// CHECK: expr.fusion 100 x 1
// CHECK-NOT: expr.fold
%x = expr.buffer input 0 size 207 align 16 : <f32>
%y = expr.buffer output 0 size 100 align 16 : <f32>
%0 = expr.load %x strides [1] : <f32> -> !expr.tensor<[207], f32>
%1 = expr.view %0["2*i0<100> + i1<9>"] : (!expr.tensor<[207], f32>) -> !expr.tensor<[100, 9], f32>
%2 = expr.reduce max %1 axes [1] : <[100, 9], f32> -> <[100], f32>
expr.store %2, %y strides [1] : <[100], f32> -> <f32>

// -----
// Windows that only touch are rows.
// CHECK-LABEL: module
// CHECK: expr.fusion 100 x 9
%x = expr.buffer input 0 size 900 align 16 : <f32>
%y = expr.buffer output 0 size 100 align 16 : <f32>
%0 = expr.load %x strides [1] : <f32> -> !expr.tensor<[900], f32>
%1 = expr.view %0["9*i0<100> + i1<9>"] : (!expr.tensor<[900], f32>) -> !expr.tensor<[100, 9], f32>
%2 = expr.reduce max %1 axes [1] : <[100, 9], f32> -> <[100], f32>
expr.store %2, %y strides [1] : <[100], f32> -> <f32>

// -----
// So are the outer steps of a reshape.
// CHECK-LABEL: module
// CHECK: expr.fusion 100 x 9
%x = expr.buffer input 0 size 900 align 16 : <f32>
%y = expr.buffer output 0 size 100 align 16 : <f32>
%0 = expr.load %x strides [1] : <f32> -> !expr.tensor<[900], f32>
%1 = expr.view %0["i0<100> + 100*i1<9>"] : (!expr.tensor<[900], f32>) -> !expr.tensor<[100, 9], f32>
%2 = expr.reduce max %1 axes [1] : <[100, 9], f32> -> <[100], f32>
expr.store %2, %y strides [1] : <[100], f32> -> <f32>

// -----
// A costly function under a window is stored, with the middle axis innermost as in its input.
// CHECK-LABEL: module
// CHECK: expr.read %{{.*}}[[ADDRESS:\[".*"\]]] :
// CHECK-NEXT: math.tan
// CHECK-NEXT: expr.write %{{.*}}[[ADDRESS]] :
%x = expr.buffer input 0 size 4128768 align 16 : <f32>
%y = expr.buffer output 0 size 4096000 align 16 : <f32>
%0 = expr.load %x strides [64512, 1, 64] : <f32> -> !expr.tensor<[64, 64, 1008], f32>
%1 = expr.map(%0) : (!expr.tensor<[64, 64, 1008], f32>) -> !expr.tensor<[64, 64, 1008], f32> {
^bb0(%a: f32):
  %t = math.tan %a : f32
  expr.yield %t : f32
}
%2 = expr.view %1["i0<64>", "i1<64>", "i2<1000> + i3<9>"] : (!expr.tensor<[64, 64, 1008], f32>) -> !expr.tensor<[64, 64, 1000, 9], f32>
%3 = expr.reduce max %2 axes [3] : <[64, 64, 1000, 9], f32> -> <[64, 64, 1000], f32>
expr.store %3, %y strides [64000, 1, 64] : <[64, 64, 1000], f32> -> <f32>
