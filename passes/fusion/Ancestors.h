#pragma once

// Looks behind a kernel's transposes, for the order in which its data lies.

#include "passes/fusion/Groups.h"

namespace solder::fusion {

/// Renumbers the points of an elementwise group with one root, so that they go through the tensor
/// behind its transposes in that tensor's order. Siblings then read the same elements together.
void followAncestor(Grouping &grouping, const Group &group);
/// Lays the one root of an elementwise `guest` over the points of a `host` with folds, so that each
/// point needs the same element of a tensor that both come from. False if there is no such tensor.
bool followFold(Grouping &grouping, const Group &guest, const Group &host);
/// The input that most of a tensor's elements come from, if it lies in the tensor's own order.
expr::LoadOp denseAncestorOf(mlir::Value tensor);
/// Whether a store at `index` in a group with folds would transpose what the group reduces.
bool isCrosswise(const Grouping &grouping, const Group &group, expr::StoreOp store,
                 const expr::Formulas &index, const Sizes &sizes);

} // namespace solder::fusion
