#pragma once

// The private side of the public classes.

#include "compiler/api/StreamState.h"
#include "compiler/trace/Rules.h"
#include "runtime/Call.h"

#include <solder/solder.h>

namespace solder::detail {

struct SymbolicSize {
  Formula formula;
  /// The tracing whose symbols it uses.
  uint64_t tracing;
};

struct Access {
  static runtime::Device &impl(Device device) { return *device.impl; }
  static Device wrap(runtime::Device &device) { return Device(&device); }

  static StreamState &state(const Stream &stream) { return *stream.state; }
  static Stream wrap(std::shared_ptr<StreamState> state) { return Stream(std::move(state)); }

  static const Stream &stream(const StreamScope &scope) { return scope.stream; }
  static const StreamScope *outer(const StreamScope &scope) { return scope.outer; }
  static std::pair<void *, size_t> workspace(const StreamScope &scope) {
    return {scope.workspace, scope.workspaceBytes};
  }

  static runtime::TensorView view(const Scalar &scalar) {
    return {const_cast<uint64_t *>(&scalar.bits), scalar.dtype};
  }

  static int64_t value(const Size &size) { return size.value; }
  static auto &symbolic(Size &size) { return size.symbolic; }
  static const auto &symbolic(const Size &size) { return size.symbolic; }

  static std::optional<std::vector<int64_t>> list(Axes axes) {
    return axes.isAll ? std::nullopt : std::optional(std::move(axes.list));
  }

  static auto parts(AxisPairs &pairs) { return std::tie(pairs.count, pairs.first, pairs.second); }

  static bool areTemporaries(const Tensors &tensors) { return tensors.areTemporaries; }
  static std::string_view fixed(const Tensors &tensors) {
    return tensors.fixed ? *tensors.fixed : std::string_view();
  }

  static auto &handle(Tensor &tensor) { return tensor.handle; }
  static const auto &handle(const Tensor &tensor) { return tensor.handle; }
  static const std::optional<Scalar> &scalar(const Tensor &tensor) { return tensor.scalar; }
};

/// This thread's innermost scope for the device, or null.
const StreamScope *currentScope(const runtime::Device &device);
const Stream &currentStream(runtime::Device &device);

/// Null for Solder's own pool. What it points to is never freed.
const Allocator *currentAllocator();
/// Throws if the allocator gives nothing, or memory that is not aligned.
void *allocateFrom(const Allocator &allocator, size_t bytes, const Stream &stream);
bool isCompilingAllowed();

} // namespace solder::detail
