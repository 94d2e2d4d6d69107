// RUN: solder-opt %s --update-in-place --split-input-file | FileCheck %s

// The copy and the update go straight to the output.
// CHECK-LABEL: module
// CHECK: %[[Y:.*]] = expr.buffer output 0 {{.*}}scattered
// CHECK: expr.store %{{.*}}, %[[Y]]
// CHECK: expr.scatter set %{{.*}}, %[[Y]]
// CHECK-NOT: expr.store
%x = expr.buffer input 0 size 64 align 16 : <f32>
%i = expr.buffer input 1 size 1 align 8 : <i64>
%t = expr.buffer temporary 0 size 64 align 16 {scattered} : <f32>
%y = expr.buffer output 0 size 64 align 16 : <f32>
%old = expr.load %x strides [1] : <f32> -> <[64], f32>
%at = expr.load %i strides [1] : <i64> -> <[1], i64>
%new = expr.view %old[7] : (!expr.tensor<[64], f32>) -> !expr.tensor<[1], f32>
expr.store %old, %t strides [1] : <[64], f32> -> <f32>
expr.scatter set %new, %t["i1<64>"] at %at below 64 strides [1] axis 0 collide never : !expr.tensor<[1], f32>, !expr.tensor<[1], i64>, !expr.buffer<f32>
%all = expr.load %t strides [1] : <f32> -> <[64], f32>
expr.store %all, %y strides [1] : <[64], f32> -> <f32>

// -----
// In the input's own memory, only the old element that is still needed is copied.
// CHECK-LABEL: module
// CHECK: %[[Y:.*]] = expr.buffer output 0 {{.*}}scattered
// CHECK-NOT: expr.store {{.*}} <[64], f32>
// CHECK: expr.store %{{.*}}, %[[SAVED:[0-9]+]] {{.*}} <[1], f32>
// CHECK: expr.scatter set %{{.*}}, %[[Y]]{{.*}} after %[[SAVED]]
// CHECK-NOT: expr.store
%x = expr.buffer input 0 size 64 align 16 : <f32>
%i = expr.buffer input 1 size 1 align 8 : <i64>
%t = expr.buffer temporary 0 size 64 align 16 {scattered} : <f32>
%y = expr.buffer output 0 size 64 align 16 {aliases = array<i32: 0>, exact_aliases = array<i32: 0>} : <f32>
%old = expr.load %x strides [1] : <f32> -> <[64], f32>
%at = expr.load %i strides [1] : <i64> -> <[1], i64>
%new = expr.view %old[7] : (!expr.tensor<[64], f32>) -> !expr.tensor<[1], f32>
expr.store %old, %t strides [1] : <[64], f32> -> <f32>
expr.scatter set %new, %t["i1<64>"] at %at below 64 strides [1] axis 0 collide never : !expr.tensor<[1], f32>, !expr.tensor<[1], i64>, !expr.buffer<f32>
%all = expr.load %t strides [1] : <f32> -> <[64], f32>
expr.store %all, %y strides [1] : <[64], f32> -> <f32>

// -----
// An output that overlaps the input in any other way keeps its temporary.
// CHECK-LABEL: module
// CHECK: %[[T:.*]] = expr.buffer temporary 0
// CHECK: expr.scatter set %{{.*}}, %[[T]]
// CHECK: expr.store
%x = expr.buffer input 0 size 64 align 16 : <f32>
%i = expr.buffer input 1 size 1 align 8 : <i64>
%t = expr.buffer temporary 0 size 64 align 16 {scattered} : <f32>
%y = expr.buffer output 0 size 64 align 16 {aliases = array<i32: 0>} : <f32>
%old = expr.load %x strides [1] : <f32> -> <[64], f32>
%at = expr.load %i strides [1] : <i64> -> <[1], i64>
%new = expr.view %old[7] : (!expr.tensor<[64], f32>) -> !expr.tensor<[1], f32>
expr.store %old, %t strides [1] : <[64], f32> -> <f32>
expr.scatter set %new, %t["i1<64>"] at %at below 64 strides [1] axis 0 collide never : !expr.tensor<[1], f32>, !expr.tensor<[1], i64>, !expr.buffer<f32>
%all = expr.load %t strides [1] : <f32> -> <[64], f32>
expr.store %all, %y strides [1] : <[64], f32> -> <f32>

// -----
// Updates that nothing reads are dropped.
// CHECK-LABEL: module
// CHECK-NOT: expr.scatter
%x = expr.buffer input 0 size 64 align 16 : <f32>
%i = expr.buffer input 1 size 1 align 8 : <i64>
%t = expr.buffer temporary 0 size 64 align 16 {scattered} : <f32>
%y = expr.buffer output 0 size 64 align 16 : <f32>
%old = expr.load %x strides [1] : <f32> -> <[64], f32>
%at = expr.load %i strides [1] : <i64> -> <[1], i64>
%new = expr.view %old[7] : (!expr.tensor<[64], f32>) -> !expr.tensor<[1], f32>
expr.store %old, %t strides [1] : <[64], f32> -> <f32>
expr.scatter set %new, %t["i1<64>"] at %at below 64 strides [1] axis 0 collide never : !expr.tensor<[1], f32>, !expr.tensor<[1], i64>, !expr.buffer<f32>
expr.store %old, %y strides [1] : <[64], f32> -> <f32>
