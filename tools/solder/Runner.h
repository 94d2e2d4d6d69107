#pragma once

#include "compiler/report/Profile.h"
#include "runtime/aot/StoredProgram.h"
#include "tools/solder/DeviceTensors.h"
#include "tools/solder/ProgramFile.h"

namespace solder::cli {

/// A trace or a plan file, on the device that --device names. By default that is the preferred one
/// for a trace, and for a plan file the first that it suits.
class Runner {
public:
  Runner(ProgramFile file, const Settings &settings, const jit::Options &options);

  const runtime::Signature &signature() const { return dispatcher->signature(); }
  runtime::Device &device() const { return dispatcher->device(); }
  /// Null for a plan file.
  jit::Program *program() const { return compiling.get(); }

  /// What --input gives, and random values for the rest.
  std::vector<HostTensor> inputs(const Settings &settings) const;
  void run(const DeviceTensors &tensors) const;
  void synchronize() const { dispatcher->synchronize(nullptr); }
  Profile profile(const DeviceTensors &tensors, double seconds) const;

private:
  std::unique_ptr<jit::Program> compiling;
  std::unique_ptr<runtime::StoredProgram> stored;
  /// That of whichever of the two there is.
  runtime::Dispatcher *dispatcher = nullptr;
  bool plansTakeIndices = false;
};

} // namespace solder::cli
