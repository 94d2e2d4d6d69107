// RUN: solder-opt %s --convert-to-nvvm --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: llvm.func ptx_kernelcc @lowered(%{{.*}}: !llvm.ptr<1>
// CHECK-SAME: ["nvvm.reqntid", "64"], ["nvvm.minctasm", "2"]
// CHECK: llvm.nvvm.read.ptx.sreg.tid.x
// CHECK: @${4} ld.global.nc.v4.b32 {${0}, ${1}, ${2}, ${3}}, [${5}+32];
// Results are cleared before the address is read, so they need registers of their own.
// CHECK-SAME: "=&r,=&r,=&r,=&r,b,l,
// CHECK: cp.async.cg.shared.global
// CHECK: cp.async.wait_all
// CHECK: llvm.nvvm.barrier.cta.sync.aligned.all
// CHECK: llvm.call @__nv_erff
// LLVM must not contract what the fuser didn't.
// CHECK: llvm.fmul %{{[0-9]+}}, %{{[0-9]+}} : f32
// CHECK: st.global.b32
func.func @lowered(%x: !kernel.buffer<f32, global>, %mask: i1)
    attributes {kernel.launch = #kernel.launch<blocks 1 threads 64 cluster 1 resident 2>} {
  %tile = kernel.alloc 64 {offset = 0 : i64} : <f32, shared>
  %t = kernel.thread_id
  %0 = kernel.load %x[%t + 8] if %mask {readonly} : <f32, global>, i32 -> vector<4xf32>
  kernel.async_copy 4 from %x[%t + 0] to %tile[%t + 0] : <f32, global>, i32 -> <f32, shared>, i32
  kernel.await_copies
  kernel.barrier
  %1 = vector.extract %0[1] : f32 from vector<4xf32>
  %2 = math.erf %1 : f32
  %3 = arith.mulf %2, %2 fastmath<contract> : f32
  kernel.store %3, %x[%t + 0] : <f32, global>, i32, f32
  return
}

// -----
// CHECK-LABEL: @after_copies
// The assembler can fold no offset through the mask.
// CHECK: and.b32 at, ${0}, -8; cp.async.mbarrier.arrive.noinc.shared.b64 [at];
func.func @after_copies()
    attributes {kernel.launch = #kernel.launch<blocks 1 threads 64 cluster 1 resident 2>} {
  %barriers = kernel.alloc 64 {offset = 0 : i64} : <i64, shared>
  %t = kernel.thread_id
  kernel.mbarrier_after_copies %barriers[%t] : <i64, shared>
  return
}

// -----
// CHECK-LABEL: @saturating
// CHECK: "cvt.rni.s8.f32 $0, $1;", "=r,f" %arg0
// CHECK-NOT: cvt.
func.func @saturating(%x: f32, %limit: f32, %narrow: i8, %wide: i64) {
  %0 = math.roundeven %x : f32
  %1 = arith.cmpf ole, %limit, %0 : f32
  %2 = arith.select %1, %narrow, %narrow {solder.saturates = false} : i8
  %3 = arith.select %1, %wide, %wide {solder.saturates = false} : i64
  return
}

// -----
// A pair's first operand is its upper half. A bf16 that is only widened again stays in place.
// CHECK-LABEL: @pairs
// CHECK: "cvt.rn.satfinite.e4m3x2.f32 $0, $1, $2;", "=h,f,f" %arg1, %arg0
// CHECK: "cvt.rn.f16x2.e5m2x2 $0, $1;"
// CHECK: "cvt.rn.bf16x2.f32 $0, $1, 0f00000000;", "=r,f" %arg0
// CHECK-NOT: cvt.
func.func @pairs(%low: f32, %high: f32) {
  %0 = kernel.encode_pair f8E4M3FN %low, %high
  %1 = kernel.decode_pair f8E5M2 %0
  %2 = arith.truncf %low : f32 to bf16
  %3 = arith.extf %2 : bf16 to f32
  %4 = arith.truncf %high : f32 to bf16
  %5 = arith.bitcast %4 : bf16 to i16
  return
}

// -----
func.func @not_allocated() {
  // expected-error @+1 {{failed to legalize operation 'kernel.alloc'}}
  %tile = kernel.alloc 64 : <f32, shared>
  return
}
