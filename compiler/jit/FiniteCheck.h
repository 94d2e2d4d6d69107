#pragma once

// The option `check_finite`. A second program computes the same values, and with each a shadow that
// names the earliest op to blame for it. The program itself is compiled as always.

#include "compiler/jit/Program.h"

namespace solder::jit {

class FiniteCheck {
public:
  FiniteCheck(const trace::Trace &trace, runtime::Device &device, const Options &options);

  /// Waits for the stream. Throws `Error` if a NaN or an infinity that an op makes of these inputs
  /// would reach an output.
  void run(runtime::Views inputs, runtime::Stream stream);

private:
  Program blame;
};

} // namespace solder::jit
