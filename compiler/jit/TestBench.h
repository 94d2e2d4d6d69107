#pragma once

#include "runtime/exec/Executable.h"

namespace solder::jit {

/// Runs candidate plans on tensors of its own, laid out as a call's are, so that tuning neither
/// reads nor writes the caller's memory.
class TestBench {
public:
  /// The bytes that each output spans, or evenly spread windows of them if they are many.
  using Outputs = std::vector<std::string>;

  TestBench(const runtime::Operands &call, runtime::Device &device, runtime::Stream stream);
  TestBench(const TestBench &) = delete;
  TestBench &operator=(const TestBench &) = delete;
  ~TestBench();

  Outputs run(const runtime::ExecutableRef &plan);
  /// The median time of a run.
  double seconds(const runtime::ExecutableRef &plan);
  /// How the outputs differ by more than reordered arithmetic explains, or empty.
  std::string difference(const Outputs &got, const Outputs &expected) const;

private:
  struct Buffer {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  runtime::TensorView place(const runtime::Operand &like, DType dtype, Buffer &buffer);
  void fillWithSamples(const Buffer &buffer, DType dtype);
  std::string readBack(const Buffer &output);
  void bind(const runtime::ExecutableRef &plan);
  void launch();

  runtime::Device &device;
  runtime::Stream stream;
  std::vector<Buffer> inputs, outputs;
  Buffer cacheFiller;
  int64_t tensorBytes = 0;
  runtime::Operands operands;
  runtime::Binding binding;
  /// The samples may be bad indices, which are not the caller's error.
  std::shared_ptr<void> errorFlag;
};

} // namespace solder::jit
