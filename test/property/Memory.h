#pragma once

#include "runtime/Call.h"
#include "test/property/Array.h"
#include "test/property/Random.h"

#include <deque>

namespace solder::reference {

/// The tensors of one run in a device's memory, with known bytes between and around them.
class Memory {
public:
  /// Without `random` the tensors are dense, aligned and apart. With it they may be permuted,
  /// pitched, strided, reversed, broadcast or misaligned, and outputs may overlap inputs.
  Memory(runtime::Device &device, const std::vector<const Array *> &inputs,
         const std::vector<const Array *> &outputs, Random *random);
  Memory(const Memory &) = delete;
  ~Memory();

  /// Puts the inputs in place, and noise in the outputs.
  void upload();
  /// Fetches the memory, and gives all of it.
  std::vector<std::string> download();
  /// What is wrong with the downloaded outputs or the bytes around them; empty if nothing is.
  std::string mismatch() const;
  /// A downloaded output's elements, in row-major order.
  std::vector<Number> valuesOf(size_t output) const;
  std::string describe() const;

  std::vector<runtime::TensorView> inputs, outputs;

private:
  struct Buffer {
    std::string before, after;
    char *address = nullptr;
    bool holdsOutput = false;
  };
  struct Placement {
    const Array *array;
    Index strides;
    int64_t offset = 0; ///< Of the element at index 0, in elements.
    int64_t end = 0;
    size_t buffer = 0;

    size_t byteOf(const Index &index) const;
  };

  static Placement layOut(const Array &array, bool isInput, Random *random);
  void overlapAnInput(Placement &output, size_t inputCount, Random &random) const;

  runtime::Device &device;
  std::deque<Buffer> buffers;
  std::vector<Placement> placements; ///< The inputs, then the outputs.
};

} // namespace solder::reference
