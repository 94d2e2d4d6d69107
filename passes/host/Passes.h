#pragma once

// The passes of the two devices that run on the host: passes/cpu and passes/sim.

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

namespace solder {

#define GEN_PASS_DECL
#include "passes/host/Passes.h.inc"

/// Makes these passes known by name.
void registerHostPasses();

} // namespace solder
