#pragma once

#include "compiler/api/Graph.h"
#include "compiler/api/Specializer.h"

namespace solder::detail {

/// The program and the inputs that compute some values.
struct Evaluation {
  /// One that `runs` also computes what a loop carries, as further outputs.
  Evaluation(std::span<const ValueRef> roots, runtime::Device *outputDevice, bool runs);

  /// As `Variant::allocateOutputs`, but it gives only those of the roots.
  std::vector<Tensor> allocateOutputs(std::span<const StoredRef> given = {});
  /// Once it has run, makes the carried values read their outputs.
  void settleCarried() const;

  Graph graph;
  std::vector<ValueRef> carried;
  std::vector<Tensor> carriedResults;
  std::string places;
  Call call;
  std::shared_ptr<Variant> variant;
  jit::Program *program;
};

} // namespace solder::detail
