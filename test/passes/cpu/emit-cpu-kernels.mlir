// RUN: solder-opt %s --split-input-file --emit-cpu-kernels | FileCheck %s

// A small tensor is one task, and its tail is masked.
// CHECK-LABEL: module @tail
// CHECK: #kernel.launch<blocks 1 threads
// CHECK: scf.for
// CHECK:   llvm.load {{.*}} -> vector<16xf32>
// CHECK:   math.absf {{.*}} : vector<16xf32>
// CHECK: llvm.load {{.*}} -> vector<4xf32>
// CHECK: llvm.store {{.*}} : vector<4xf32>
// CHECK-NOT: nontemporal
module @tail attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %x = expr.buffer input 0 size 100 align 16 : <f32>
  %y = expr.buffer output 0 size 100 align 16 : <f32>
  expr.fusion 100 x 1 {
    %0 = expr.read %x["i0<100>"] : <f32> -> f32
    %1 = math.absf %0 : f32
    expr.write %1, %y["i0<100>"] : f32 -> <f32>
  }
}

// -----

// A large output bypasses the caches.
// CHECK-LABEL: module @streamed
// CHECK: #kernel.launch<blocks 512 threads
// CHECK: llvm.store {{.*}}nontemporal
// CHECK: sfence
module @streamed attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %x = expr.buffer input 0 size 16777216 align 16 : <f32>
  %y = expr.buffer output 0 size 16777216 align 16 : <f32>
  expr.fusion 16777216 x 1 {
    %0 = expr.read %x["i0<16777216>"] : <f32> -> f32
    expr.write %0, %y["i0<16777216>"] : f32 -> <f32>
  }
}

// -----

// A costly value waits in scratch memory for the second sweep.
// CHECK-LABEL: module @kept
// CHECK: "row kept in cache"], kernel.shared_bytes = 1024 
// CHECK: math.exp
// CHECK-NOT: math.exp
// CHECK: return
module @kept {
  %x = expr.buffer input 0 size 1024 align 16 : <f32>
  %y = expr.buffer output 0 size 1024 align 16 : <f32>
  expr.fusion 4 x 256 {
    %0 = expr.read %x["256*i0<4> + i1<256>"] : <f32> -> f32
    %1 = math.exp %0 : f32
    %2 = expr.fold sum %1 : f32 -> f32
    %3 = arith.divf %1, %2 : f32
    expr.write %3, %y["256*i0<4> + i1<256>"] : f32 -> <f32>
  }
}

// -----

// The next row is fetched during the costliest sweep that reads, not one that uses the kept value.
// CHECK-LABEL: module @prefetched
// CHECK: llvm.intr.prefetch
// CHECK: math.exp
// CHECK-NOT: prefetch
// CHECK: return
module @prefetched {
  %x = expr.buffer input 0 size 1048576 align 16 : <f32>
  %y = expr.buffer output 0 size 1048576 align 16 : <f32>
  expr.fusion 4096 x 256 {
    %0 = expr.read %x["256*i0<4096> + i1<256>"] : <f32> -> f32
    %1 = math.exp %0 : f32
    %2 = expr.fold sum %1 : f32 -> f32
    %3 = arith.divf %1, %2 : f32
    expr.write %3, %y["256*i0<4096> + i1<256>"] : f32 -> <f32>
  }
}

// -----

// A cheap value is computed again. In place, its write waits for the last sweep.
// CHECK-LABEL: module @in_place
// CHECK: kernel.shared_bytes = 0
// CHECK: math.absf
// CHECK-NOT: llvm.store
// CHECK: math.absf
// CHECK-COUNT-2: llvm.store
module @in_place {
  %x = expr.buffer input 0 size 1024 align 16 : <f32>
  %y = expr.buffer output 0 size 1024 align 16 {aliases = array<i32: 0>, exact_aliases = array<i32: 0>} : <f32>
  %z = expr.buffer output 1 size 1024 align 16 : <f32>
  expr.fusion 4 x 256 {
    %0 = expr.read %x["256*i0<4> + i1<256>"] : <f32> -> f32
    %1 = math.absf %0 : f32
    expr.write %1, %y["256*i0<4> + i1<256>"] : f32 -> <f32>
    %2 = expr.fold sum %1 : f32 -> f32
    %3 = arith.subf %1, %2 : f32
    expr.write %3, %z["256*i0<4> + i1<256>"] : f32 -> <f32>
  }
}

// -----

// A long sum leaves f64 partials, which a second kernel merges.
// CHECK-LABEL: module @staged
// CHECK: expr.buffer temporary {{.*}} size 128 {{.*}} <f64>
// CHECK: func.func {{.*}}#kernel.launch<blocks 128 threads
// CHECK: func.func {{.*}}#kernel.launch<blocks 1 threads
// CHECK: arith.truncf {{.*}} : f64 to f32
module @staged {
  %x = expr.buffer input 0 size 4194304 align 16 : <f32>
  %y = expr.buffer output 0 size 1 align 16 : <f32>
  expr.fusion 1 x 4194304 {
    %0 = expr.read %x["i1<4194304>"] : <f32> -> f32
    %1 = expr.fold sum %0 : f32 -> f32
    expr.write %1, %y[0] : f32 -> <f32>
  }
}

// -----

// CHECK-LABEL: module @transpose
// CHECK: "tiled transpose"
// CHECK-NOT: gather
// CHECK: return
module @transpose {
  %x = expr.buffer input 0 size 4096 align 16 : <f32>
  %y = expr.buffer output 0 size 4096 align 16 : <f32>
  expr.fusion 4096 x 1 {
    %0 = expr.read %x["64*i0<4096> - 4095*(i0/64)"] : <f32> -> f32
    expr.write %0, %y["i0<4096>"] : f32 -> <f32>
  }
}

// -----

// Only the read is gathered, even where the lanes' place and the position both start at 0.
// CHECK-LABEL: module @take
// CHECK: llvm.intr.masked.gather
// CHECK-NOT: scatter
// CHECK: llvm.store
module @take {
  %x = expr.buffer input 0 size 9 align 16 : <f32>
  %i = expr.buffer input 1 size 4 align 16 : <i64>
  %y = expr.buffer output 0 size 4 align 16 : <f32>
  expr.fusion 4 x 1 {
    %0 = expr.read %i["i0<4>"] : <i64> -> i64
    %1 = expr.read %x["i2<9>"] at(%0) : <f32> -> f32
    expr.write %1, %y["i0<4>"] : f32 -> <f32>
  }
}

// -----

// One element is a scalar, whatever width is asked for.
// CHECK-LABEL: module @single
// CHECK-NOT: vector
// CHECK: llvm.store
module @single {
  %x = expr.buffer input 0 size 1 align 16 : <f32>
  %y = expr.buffer output 0 size 1 align 16 : <f32>
  expr.fusion 1 x 1 attributes {schedule = "width:8"} {
    %0 = expr.read %x[0] : <f32> -> f32
    expr.write %0, %y[0] : f32 -> <f32>
  }
}

// -----

// A roll is contiguous, except in the vector where it wraps around.
// CHECK-LABEL: module @roll
// CHECK: scf.if
// CHECK-NEXT: llvm.load {{.*}} -> vector<16xf32>
// CHECK: else
// CHECK-COUNT-2: llvm.intr.masked.load
// CHECK-NOT: gather
module @roll attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %x = expr.buffer input 0 size 1024 align 16 : <f32>
  %y = expr.buffer output 0 size 1024 align 16 : <f32>
  expr.fusion 1024 x 1 {
    %0 = expr.read %x["i0<1024> + 3 - 1024*((i0<1024> + 3)/1024)"] : <f32> -> f32
    expr.write %0, %y["i0<1024>"] : f32 -> <f32>
  }
}

// -----

// The function after a short row's sum runs on many rows at once.
// CHECK-LABEL: module @ending
// CHECK: math.erf {{.*}} : vector<16xf32>
module @ending attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %x = expr.buffer input 0 size 4096 align 16 : <f32>
  %y = expr.buffer output 0 size 64 align 16 : <f32>
  expr.fusion 64 x 64 {
    %0 = expr.read %x["64*i0<64> + i1<64>"] : <f32> -> f32
    %1 = expr.fold sum %0 : f32 -> f32
    %2 = math.erf %1 : f32
    expr.write %2, %y["i0<64>"] : f32 -> <f32>
  }
}

// -----

// Lanes in a fixed pattern are whole vectors and shuffles, and so are writes that take turns.
// CHECK-LABEL: module @woven
// CHECK-NOT: {{gather|scatter}}
// CHECK: llvm.intr.masked.load
// CHECK-NOT: {{gather|scatter}}
// CHECK-COUNT-2: llvm.store {{.*}} : vector<16xf32>
// CHECK-NOT: {{gather|scatter}}
module @woven attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %x = expr.buffer input 0 size 256 align 16 : <f32>
  %y = expr.buffer output 0 size 2048 align 16 : <f32>
  expr.fusion 1024 x 1 {
    %0 = expr.read %x["(i0<1024>/4)"] : <f32> -> f32
    %1 = math.absf %0 : f32
    expr.write %0, %y["2*i0<1024>"] : f32 -> <f32>
    expr.write %1, %y["2*i0<1024> + 1"] : f32 -> <f32>
  }
}

// -----

// Two instances are two tasks, but have work for one thread. Without instances the tasks tell.
// CHECK-LABEL: module @batched
// CHECK: kernel.busy_threads = 1 :
// CHECK: kernel.busy_threads = 4 :
// CHECK-NOT: kernel.busy_threads
#two = [[#kernel.argument<output 0>], [#kernel.argument<output 0>], [#kernel.argument<output 1>]]
module @batched attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %y = expr.buffer output 0 size 65536 align 16 : <f32>
  expr.fusion 16 x 1 attributes {instances = #two} {
    %0 = arith.constant 1.0 : f32
    expr.write %0, %y["i0<16>"] : f32 -> <f32>
  }
  expr.fusion 65536 x 1 attributes {instances = #two} {
    %0 = arith.constant 1.0 : f32
    expr.write %0, %y["i0<65536>"] : f32 -> <f32>
  }
  expr.fusion 16 x 1 {
    %0 = arith.constant 1.0 : f32
    expr.write %0, %y["i0<16>"] : f32 -> <f32>
  }
}

// -----

// Nine outputs take three loops.
// CHECK-LABEL: module @outputs_apart
// CHECK: "a few outputs at a time"
// CHECK-COUNT-3: scf.for
// CHECK-NOT: scf.for
module @outputs_apart attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %x = expr.buffer input 0 size 4096 align 16 : <f32>
  %y = expr.buffer output 0 size 36864 align 16 : <f32>
  expr.fusion 4096 x 1 {
    %v = expr.read %x["i0<4096>"] : <f32> -> f32
    expr.write %v, %y["i0<4096>"] : f32 -> <f32>
    expr.write %v, %y["i0<4096> + 4096"] : f32 -> <f32>
    expr.write %v, %y["i0<4096> + 8192"] : f32 -> <f32>
    expr.write %v, %y["i0<4096> + 12288"] : f32 -> <f32>
    expr.write %v, %y["i0<4096> + 16384"] : f32 -> <f32>
    expr.write %v, %y["i0<4096> + 20480"] : f32 -> <f32>
    expr.write %v, %y["i0<4096> + 24576"] : f32 -> <f32>
    expr.write %v, %y["i0<4096> + 28672"] : f32 -> <f32>
    expr.write %v, %y["i0<4096> + 32768"] : f32 -> <f32>
  }
}

// -----

// Not if they share arithmetic.
// CHECK-LABEL: module @outputs_together
// CHECK: scf.for
// CHECK-NOT: scf.for
module @outputs_together attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %x = expr.buffer input 0 size 4096 align 16 : <f32>
  %y = expr.buffer output 0 size 36864 align 16 : <f32>
  expr.fusion 4096 x 1 {
    %v = expr.read %x["i0<4096>"] : <f32> -> f32
    %e = math.exp %v : f32
    expr.write %e, %y["i0<4096>"] : f32 -> <f32>
    expr.write %e, %y["i0<4096> + 4096"] : f32 -> <f32>
    expr.write %e, %y["i0<4096> + 8192"] : f32 -> <f32>
    expr.write %e, %y["i0<4096> + 12288"] : f32 -> <f32>
    expr.write %e, %y["i0<4096> + 16384"] : f32 -> <f32>
    expr.write %e, %y["i0<4096> + 20480"] : f32 -> <f32>
    expr.write %e, %y["i0<4096> + 24576"] : f32 -> <f32>
    expr.write %e, %y["i0<4096> + 28672"] : f32 -> <f32>
    expr.write %e, %y["i0<4096> + 32768"] : f32 -> <f32>
  }
}

// -----

// A buffer counts once toward what the caches must hold, however many accesses it has.
// CHECK-LABEL: module @halves
// CHECK-NOT: nontemporal
module @halves attributes {solder.target = {host_features = "+sse2,+avx2"}} {
  %x = expr.buffer input 0 size 2097152 align 16 : <f32>
  %y = expr.buffer output 0 size 2097152 align 16 : <f32>
  expr.fusion 1048576 x 1 {
    %0 = expr.read %x["i0<1048576>"] : <f32> -> f32
    %1 = expr.read %x["i0<1048576> + 1048576"] : <f32> -> f32
    expr.write %1, %y["i0<1048576>"] : f32 -> <f32>
    expr.write %0, %y["i0<1048576> + 1048576"] : f32 -> <f32>
  }
}
