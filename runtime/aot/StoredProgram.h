#pragma once

#include "runtime/exec/Dispatcher.h"

namespace solder::runtime {

/// A program that runs the plans of a plan file, and can't compile others.
class StoredProgram final : public Dispatcher {
public:
  /// Loads those of `plans` that suit the device, and throws if there are none. They share one
  /// signature. With no device, takes the first one present that a plan suits.
  static std::unique_ptr<StoredProgram> load(std::vector<Plan> plans, Device *device);

private:
  explicit StoredProgram(const std::vector<ExecutableRef> &executables, Device &device);
  ExecutableRef obtain(const Operands &operands, Purpose purpose, Stream stream) override;
  ExecutableRef obtainSmaller(const Operands &operands, const Target &smaller, Purpose purpose,
                              Stream stream) override;
};

} // namespace solder::runtime
