// RUN: solder-opt %s --choose-cpu-schedules | FileCheck %s
// RUN: solder-opt %s --choose-cpu-schedules=batch-invariant | FileCheck %s --check-prefix=FIXED
// RUN: solder-opt %s '--choose-cpu-schedules=schedule="lanes:rows staged:1"' | FileCheck %s --check-prefix=FORCED

module attributes {solder.target = {host_features = "+sse2,+avx2,+fma"}} {
  %x = expr.buffer input 0 size 4194304 align 16 : <f32>
  %y = expr.buffer output 0 size 4096 align 16 : <f32>

  // Contiguous rows are summed along their length, whole.
  // CHECK: 1024 x 4096 {{.*}}row_in_cache, schedule = "lanes:columns width:16 staged:0"
  // FIXED: 1024 x 4096 {{.*}}"lanes:columns width:16 staged:0 order:fixed"
  // FORCED: 1024 x 4096 {{.*}}"lanes:rows width:16 staged:1"
  expr.fusion 1024 x 4096 {
    %0 = expr.read %x["4096*i0<1024> + i1<4096>"] : <f32> -> f32
    %1 = expr.fold sum %0 : f32 -> f32
    expr.write %1, %y["i0<1024>"] : f32 -> <f32>
  }

  // A row that is too long for the cache is split among tasks.
  // CHECK: 2 x 2097152 attributes {schedule = "lanes:columns width:16 staged:1"}
  expr.fusion 2 x 2097152 {
    %0 = expr.read %x["2097152*i0<2> + i1<2097152>"] : <f32> -> f32
    %1 = expr.fold sum %0 : f32 -> f32
    expr.write %1, %y["i0<2>"] : f32 -> <f32>
  }

  // Down a matrix's columns, lanes span neighbouring outputs, unless the order must be fixed.
  // CHECK: 4096 x 1024 attributes {schedule = "lanes:rows width:16 staged:1"}
  // FIXED: 4096 x 1024 {{.*}}"lanes:columns width:16 staged:0 order:fixed"
  expr.fusion 4096 x 1024 {
    %0 = expr.read %x["i0<4096> + 4096*i1<1024>"] : <f32> -> f32
    %1 = expr.fold sum %0 : f32 -> f32
    expr.write %1, %y["i0<4096>"] : f32 -> <f32>
  }

  // Three outputs can't fill the lanes.
  // CHECK: 3 x 1024 {{.*}}"lanes:columns width:16 staged:0"
  expr.fusion 3 x 1024 {
    %0 = expr.read %x["i0<3> + 3*i1<1024>"] : <f32> -> f32
    %1 = expr.fold sum %0 : f32 -> f32
    expr.write %1, %y["i0<3>"] : f32 -> <f32>
  }

  // Nor can rows of two.
  // CHECK: 4096 x 2 {{.*}}"lanes:rows width:16 staged:0"
  expr.fusion 4096 x 2 {
    %0 = expr.read %x["2*i0<4096> + i1<2>"] : <f32> -> f32
    %1 = expr.fold sum %0 : f32 -> f32
    expr.write %1, %y["i0<4096>"] : f32 -> <f32>
  }
}
