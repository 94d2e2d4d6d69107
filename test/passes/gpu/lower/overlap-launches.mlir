// RUN: solder-opt %s --overlap-launches --split-input-file | FileCheck %s

// The first kernel starts after all earlier work, so it needn't wait.
// CHECK-LABEL: func.func @first
// CHECK-SAME: kernel.overlaps
// CHECK-NEXT: kernel.release_next
// CHECK-NOT: kernel.await_previous
// CHECK: kernel.load {{.*}} {readonly}

// The weights' first trips are prefetched, in the blocks that start first. Neither the early load
// nor the temporary's stays read-only, and the gather can't be prefetched.
// CHECK-LABEL: func.func @product
// CHECK-NEXT: kernel.release_next
// CHECK: kernel.load %arg0[%{{.*}} + 7] :
// CHECK: arith.cmpi ult, %{{.*}}, %c4224_i32
// CHECK: %[[END:.*]] = arith.constant 8 : i32
// CHECK: scf.for %[[TRIP:.*]] = %{{.*}} to %[[END]]
// CHECK-NEXT: %[[AT:.*]] = arith.addi %[[TRIP]]
// CHECK-NEXT: kernel.prefetch %arg0[%[[AT]] + 0]
// CHECK-NOT: kernel.prefetch
// CHECK: kernel.await_previous
// CHECK-NEXT: scf.for
// CHECK: kernel.load %arg0[%{{.*}} + 0] {readonly}
// CHECK-NEXT: kernel.load %arg1[%{{.*}} + 0] :

// A kernel that only writes must wait, since an earlier one may still read that memory.
// CHECK-LABEL: func.func @writes
// CHECK: kernel.await_previous
// CHECK-NEXT: kernel.store

// One that shares nothing waits too, or the next could overtake the one before. As the last, it
// lets nothing start early.
// CHECK-LABEL: func.func @idle
// CHECK-NEXT: kernel.await_previous
!memory = !kernel.buffer<i32, global>
#launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>
func.func @first(%x: !memory {kernel.argument = #kernel.argument<input 0>},
                 %y: !memory {kernel.argument = #kernel.argument<temporary 0>})
    attributes {kernel.launch = #launch} {
  %i = kernel.block_id
  %0 = kernel.load %x[%i + 0] {readonly} : <i32, global>, i32 -> i32
  kernel.store %0, %y[%i + 0] : <i32, global>, i32, i32
  return
}
func.func @product(%w: !memory {kernel.argument = #kernel.argument<input 1>},
                   %x: !memory {kernel.argument = #kernel.argument<temporary 0>},
                   %y: !memory {kernel.argument = #kernel.argument<output 0>})
    attributes {kernel.launch = #launch} {
  %i = kernel.thread_id
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %many = arith.constant 100 : i32
  %bias = kernel.load %w[%i + 7] {readonly} : <i32, global>, i32 -> i32
  %total = scf.for %k = %zero to %many step %one iter_args(%sum = %bias) -> i32 : i32 {
    %at = arith.addi %k, %i : i32
    %0 = kernel.load %w[%at + 0] {readonly} : <i32, global>, i32 -> i32
    %1 = kernel.load %x[%k + 0] {readonly} : <i32, global>, i32 -> i32
    %2 = kernel.load %w[%1 + 0] {readonly} : <i32, global>, i32 -> i32
    %3 = arith.muli %0, %2 : i32
    %4 = arith.addi %sum, %3 : i32
    scf.yield %4 : i32
  }
  kernel.store %total, %y[%i + 0] : <i32, global>, i32, i32
  return
}
func.func @writes(%y: !memory {kernel.argument = #kernel.argument<temporary 1>})
    attributes {kernel.launch = #launch} {
  %i = kernel.block_id
  kernel.store %i, %y[%i + 0] : <i32, global>, i32, i32
  return
}
func.func @idle() attributes {kernel.launch = #launch} {
  return
}

// -----
// The kernel's second launch reads an input that an output overwrites, so it is constant in neither.
// CHECK-LABEL: func.func @twice
// CHECK-NOT: kernel.prefetch
// CHECK: kernel.await_previous
// CHECK-NEXT: kernel.load %arg0[%{{.*}} + 0] :
// CHECK: func.func private @twice_1
// CHECK-SAME: kernel.overlaps

// CHECK: func.func @cooperative
// CHECK-NOT: kernel.overlaps
// CHECK-NEXT: return
!memory = !kernel.buffer<i32, global>
#launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>
%out = expr.buffer output 1 size 3 align 16 {aliases = array<i32: 1>} : <i32>
func.func @twice(%x: !memory {kernel.argument = #kernel.argument<input 0>},
                 %y: !memory {kernel.argument = #kernel.argument<output 0>})
    attributes {kernel.launch = #launch} {
  %i = kernel.block_id
  %0 = kernel.load %x[%i + 0] {readonly} : <i32, global>, i32 -> i32
  kernel.store %0, %y[%i + 0] : <i32, global>, i32, i32
  return
}
func.func private @twice_1(!memory {kernel.argument = #kernel.argument<input 1>},
                           !memory {kernel.argument = #kernel.argument<output 2>})
    attributes {kernel.launch = #launch, kernel.code = "twice"}
func.func @cooperative() attributes {kernel.launch = #launch, kernel.cooperative} {
  return
}

// -----
// Each part of a merged launch has its own prefetches, under its own condition.
// CHECK-LABEL: func.func @merged
// CHECK: scf.if
// CHECK: scf.for
// CHECK-NEXT: kernel.prefetch %arg0[%{{.*}} + 1]
// CHECK: scf.if
// CHECK-NEXT: kernel.prefetch %arg0[%{{.*}} + 2]
// CHECK: kernel.await_previous
!memory = !kernel.buffer<i32, global>
#launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>
func.func @before() attributes {kernel.launch = #launch} {
  return
}
func.func @merged(%w: !memory {kernel.argument = #kernel.argument<input 0>},
                  %y: !memory {kernel.argument = #kernel.argument<output 0>})
    attributes {kernel.launch = #launch} {
  %i = kernel.block_id
  %one = arith.constant 1 : i32
  %many = arith.constant 100 : i32
  %left = arith.cmpi ult, %i, %one : i32
  scf.if %left {
    scf.for %k = %one to %many step %one : i32 {
      %0 = kernel.load %w[%k + 1] : <i32, global>, i32 -> i32
      kernel.store %0, %y[%k + 0] : <i32, global>, i32, i32
    }
  }
  %right = arith.cmpi uge, %i, %one : i32
  scf.if %right {
    %0 = kernel.load %w[%i + 2] : <i32, global>, i32 -> i32
    kernel.store %0, %y[%i + 100] : <i32, global>, i32, i32
  }
  return
}

// -----
// CHECK-LABEL: func.func @alone
// CHECK-NEXT: return
func.func @alone() attributes {kernel.launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>} {
  return
}

// -----
// CHECK-LABEL: func.func @on_sm_80
// CHECK-NEXT: return
// CHECK: func.func @next
// CHECK-NEXT: return
module attributes {solder.target = {capability = 80}} {
func.func @on_sm_80() attributes {kernel.launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>} {
  return
}
func.func @next() attributes {kernel.launch = #kernel.launch<blocks 3 threads 64 cluster 1 resident 1>} {
  return
}
}
