#pragma once

#include "runtime/Device.h"
#include "runtime/sim/Hooks.h"

namespace solder::runtime::sim {

/// A kernel whose threads run as fibers on the thread that launches it. A fault in it is thrown as
/// an `Error` that names the block, the thread and the cause.
class SimulatedKernel final : public Kernel {
public:
  /// `stackBytes` is what `entry` itself needs. Throws `Error` if `target` would refuse `launch`.
  SimulatedKernel(const Target &target, Launch launch, Entry *entry, size_t stackBytes);

  void launch(int64_t blocks, std::span<const uint64_t> arguments, Stream stream) const override;
  void launchWithin(int64_t blocks, std::span<const uint64_t> arguments,
                    std::span<const Region> regions) const override;

private:
  void require(bool holds, const char *rule) const;

  Launch shape;
  Entry *entry;
  size_t stackBytes;
  int64_t residentBlocks = 0; ///< How many the whole device holds at once.
};

} // namespace solder::runtime::sim
