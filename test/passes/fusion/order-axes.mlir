// RUN: solder-opt %s --order-axes | FileCheck %s

%x = expr.buffer input 0 size 24 align 16 : <f32>
%y = expr.buffer output 0 size 24 align 16 : <f32>
%i = expr.buffer output 1 size 1 align 16 : <i64>

// Both tensors are column-major, so the walk follows them.
// CHECK: expr.read %{{.*}}["i0<24>"]
// CHECK: expr.write %{{.*}}["i0<24>"]
expr.fusion 24 x 1 {
  %0 = expr.read %x["4*i0<24> - 23*(i0/6)"] : <f32> -> f32
  expr.write %0, %y["4*i0<24> - 23*(i0/6)"] : f32 -> <f32>
}

// Only the input is, and the output decides.
// CHECK: expr.read %{{.*}}["4*i0<24> - 23*(i0/6)"]
expr.fusion 24 x 1 {
  %0 = expr.read %x["4*i0<24> - 23*(i0/6)"] : <f32> -> f32
  expr.write %0, %y["i0<24>"] : f32 -> <f32>
}

// The two rows that read the same data become neighbours.
// CHECK: expr.read %{{.*}}["i1<8> + 8*(i0<6>/2)"]
expr.fusion 6 x 8 {
  %0 = expr.read %x["i1<8> + 8*i0<6> - 24*(i0/3)"] : <f32> -> f32
  %1 = expr.fold sum %0 : f32 -> f32
  expr.write %1, %y["i0<6>"] : f32 -> <f32>
}

// An argmax counts columns in their given order.
// CHECK: expr.read %{{.*}}["4*i1<24> - 23*(i1/6)"]
expr.fusion 1 x 24 {
  %0 = expr.read %x["4*i1<24> - 23*(i1/6)"] : <f32> -> f32
  %1 = expr.fold argmax %0 : f32 -> i64
  expr.write %1, %i[0] : i64 -> <i64>
}

// An edge of the input comes first, but the read of all of it decides.
// CHECK: expr.read %{{.*}}["6*(i1<24>/6)"]
// CHECK-NEXT: expr.read %{{.*}}["i1<24>"]
expr.fusion 1 x 24 {
  %0 = expr.read %x["6*(i1<24>/6)"] : <f32> -> f32
  %1 = expr.read %x["i1<24>"] : <f32> -> f32
  %2 = arith.addf %0, %1 : f32
  %3 = expr.fold sum %2 : f32 -> f32
  expr.write %3, %y[0] : f32 -> <f32>
}
