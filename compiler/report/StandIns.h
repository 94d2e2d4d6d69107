#pragma once

#include "runtime/exec/Operands.h"

namespace solder::report {

/// A call whose outputs lie in memory of its own, so that it can be run again and again and leave
/// no mark. Inputs that the outputs overlap are copied, and overlap them in the same way, so that
/// the same plan serves. The other inputs are the caller's.
class StandIns {
public:
  /// No `outputs` stands for dense ones. The signature and the inputs must outlive this.
  StandIns(const runtime::Signature &signature, runtime::Views inputs, runtime::Views outputs,
           runtime::Device &device, runtime::Stream stream);
  StandIns(const StandIns &) = delete;
  StandIns &operator=(const StandIns &) = delete;
  ~StandIns();

  runtime::Views inputs() const { return inputViews; }
  runtime::Views outputs() const { return outputViews; }
  /// Gives the copied inputs their values, which each run needs first.
  void restore() const;

private:
  struct Member {
    const runtime::Operand *operand;
    runtime::TensorView *view;
    bool isOutput;
  };
  struct Copy {
    void *to;
    const void *from;
    size_t bytes;
  };

  /// Takes tensors whose address ranges form one stretch, in the order of their starts.
  void relocate(std::span<const Member> members, uint64_t end);

  runtime::Device &device;
  runtime::Stream stream;
  runtime::Operands original;
  std::vector<runtime::TensorView> inputViews, outputViews;
  std::vector<std::shared_ptr<void>> memory;
  std::vector<Copy> copies;
};

} // namespace solder::report
