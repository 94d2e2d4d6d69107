#pragma once

#include "dialects/expr/ExprOps.h"

namespace solder::fusion {

/// The narrowest type that memory can hold a tensor in without changing it.
mlir::Type storedTypeOf(mlir::Value tensor);
/// Stores a tensor to a new temporary, right after it is computed.
expr::StoreOp storeForLater(mlir::Value tensor, llvm::StringRef reason);
expr::StoreOp storeForLater(mlir::Value tensor, llvm::StringRef reason,
                            const expr::Formulas &strides);
/// Dense strides, with the axes in the order that they have in what the tensor is computed from.
/// So a cut in a channels-last program transposes nothing.
expr::Formulas stridesLikeSource(mlir::Value tensor);
/// Loads what a store of a whole tensor has left, right after it.
expr::LoadOp loadBack(expr::StoreOp store);
/// Whether a later kernel may read the store's buffer in place of its value.
bool canLoadBack(expr::StoreOp store);

} // namespace solder::fusion
