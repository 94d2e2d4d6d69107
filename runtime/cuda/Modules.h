#pragma once

#include "runtime/Device.h"
#include "runtime/cuda/Context.h"

namespace solder::runtime::cuda {

std::unique_ptr<LoadedModule> loadModule(PrimaryContext &context, const Module &module);

/// For steps whose kernels are from such modules. The new node follows `after`, unless that is
/// null.
CUgraphNode addKernelNode(CUgraph graph, CUgraphNode after, const Step &step);
void changeKernelNode(CUgraphExec graph, CUgraphNode node, const Step &step);

} // namespace solder::runtime::cuda
