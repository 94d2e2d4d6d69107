#pragma once

#include "compiler/codegen/Compile.h"
#include "runtime/exec/Operands.h"

namespace solder::jit {

/// The request for a call's tensors. `trace` must outlive it.
codegen::Request makeRequest(const trace::Trace &trace, const runtime::Target &target,
                             const runtime::Operands &operands, const CompileOptions &options);

/// The request for these tensors, whose memory is not read. A null `data` counts as aligned and
/// apart from the others, and no `outputs` stands for dense ones.
codegen::Request makeRequest(const trace::Trace &trace, const runtime::Target &target,
                             runtime::Views inputs, runtime::Views outputs,
                             const CompileOptions &options);

/// The request for dense, aligned, separate tensors, given each size symbol's value.
codegen::Request makeRequest(const trace::Trace &trace, const runtime::Target &target,
                             std::span<const int64_t> sizes, const CompileOptions &options);

/// A typical GPU of an architecture such as "sm_90", for compiling without one.
runtime::Target targetFor(std::string_view architecture);

/// The target with only what every part of every GPU has, and whether a plan needs no more.
runtime::Target portable(runtime::Target target);
bool isPortable(const runtime::Plan &plan);

} // namespace solder::jit
