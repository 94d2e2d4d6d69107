// RUN: solder-opt %s --expand-philox | FileCheck %s

// Two words of one counter share ten rounds of two products. Another counter has its own.
// CHECK-COUNT-20: arith.muli
// CHECK-NOT: arith.muli
// CHECK: expr.write
// CHECK-COUNT-20: arith.muli
// CHECK-NOT: arith.muli
// CHECK-NOT: expr.philox
%y = expr.buffer output 0 size 16 align 16 : <i32>
expr.fusion 8 x 1 {
  %key = expr.scalar 0 : i64
  %word = expr.scalar 1 : i64
  %counter = expr.eval "i0<8>" : i64
  %0 = expr.philox %key, %counter, %key, %word
  %1 = expr.philox %key, %counter, %key, %counter
  %2 = arith.xori %0, %1 : i32
  expr.write %2, %y["i0<8>"] : i32 -> <i32>
  %3 = expr.philox %key, %word, %key, %word
  expr.write %3, %y["i0<8> + 8"] : i32 -> <i32>
}
