// A pass that meets an op that it doesn't understand refuses it, or leaves its fusion alone.

// RUN: split-file %s %t
// DEFINE: %{opt} = solder-opt --allow-unregistered-dialect

// RUN: not %{opt} %t/tensors.mlir --form-fusions 2>&1 | FileCheck %s --check-prefix=GROUP
// GROUP: 'new.sort' op is not an op that can be fused

// RUN: %{opt} %t/scan.mlir --order-axes | FileCheck %s --check-prefix=ORDER
// RUN: sed 's/"new.scan"/"math.exp"/' %t/scan.mlir | %{opt} --order-axes | FileCheck %s --check-prefix=FREE
// ORDER: expr.read %0["8*i1<64> - 63*(i1/8)"]
// FREE: expr.read %0["i1<64>"]

// RUN: not %{opt} %t/scan.mlir --choose-schedules --emit-kernels 2>&1 | FileCheck %s --check-prefix=EMIT
// RUN: not %{opt} %t/scan.mlir --emit-cpu-kernels 2>&1 | FileCheck %s --check-prefix=EMIT
// EMIT: 'new.scan' op may depend on the order of the points

// RUN: not %{opt} %t/fold.mlir --choose-schedules --emit-kernels 2>&1 | FileCheck %s --check-prefix=FOLD
// FOLD: has other result types than its combiner

// RUN: not %{opt} %t/sums.mlir --detour-overlaps 2>&1 | FileCheck %s --check-prefix=WRITES
// WRITES: overlaps an input that is still to be read, and isn't only written

//--- tensors.mlir
%x = expr.buffer input 0 size 8 align 16 : <f32>
%0 = expr.load %x strides [1] : <f32> -> <[8], f32>
%1:2 = "new.sort"(%0) : (!expr.tensor<[8], f32>) -> (!expr.tensor<[8], f32>, !expr.tensor<[8], i64>)
%y = expr.buffer output 0 size 8 align 16 : <f32>
expr.store %1#0, %y strides [1] : <[8], f32> -> <f32>

//--- scan.mlir
%x = expr.buffer input 0 size 64 align 16 : <f32>
%y = expr.buffer output 0 size 1 align 16 : <f32>
expr.fusion 1 x 64 {
  %0 = expr.read %x["8*i1<64> - 63*(i1<64>/8)"] : <f32> -> f32
  %1 = "new.scan"(%0) : (f32) -> f32
  %2 = expr.fold sum %1 : f32 -> f32
  expr.write %2, %y[0] : f32 -> <f32>
}

//--- fold.mlir
%x = expr.buffer input 0 size 8 align 16 : <f32>
%y = expr.buffer output 0 size 1 align 16 : <f32>
expr.fusion 1 x 8 {
  %0 = expr.read %x["i1<8>"] : <f32> -> f32
  %1 = expr.fold argmax %0 : f32 -> f32
  expr.write %1, %y[0] : f32 -> <f32>
}

//--- sums.mlir
%x = expr.buffer input 0 size 8 align 16 : <f32>
%y = expr.buffer output 0 size 8 align 16 {aliases = array<i32: 0>, exact_aliases = array<i32: 0>} : <f32>
expr.fusion 4 x 2 attributes {walkers = 4} {
  %0 = expr.read %x["i0<4> + 4*i1<2>"] : <f32> -> f32
  expr.accumulate %0, %y["2*i0<4> + i1<2>"] : f32 -> <f32>
}
