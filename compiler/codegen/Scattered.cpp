#include "compiler/codegen/Scattered.h"

#include "passes/analysis/FusionAnalysis.h"
#include "passes/fusion/Endings.h"

using namespace mlir;

namespace solder::codegen {

Scattered::Scattered(TensorBuilder &tensors, expr::Formulas sizes, Type stored)
    : shape(std::move(sizes)),
      buffer(createTemporary(tensors.module(), stored, Formula::product(shape))), tensors(tensors) {
  buffer.setScattered(true);
}

void Scattered::start(Value tensor) {
  expr::StoreOp::create(tensors.b, tensor, buffer, expr::denseStrides(shape), nullptr,
                        tensors.b.getStringAttr(fusion::kScattered));
}

void Scattered::scatter(const Updates &updates, expr::Combine combine,
                        expr::Collisions collisions) {
  Value positions = tensors.broadcast(updates.positions, expr::shapeOf(updates.values));
  expr::ScatterOp::create(tensors.b, updates.values, positions, buffer, ValueRange(), combine,
                          collisions, updates.axis, updates.extent, updates.index,
                          expr::denseStrides(shape));
}

Value Scattered::finish(Type computed) {
  return expr::LoadOp::create(tensors.b, tensors.b.getType<expr::TensorType>(shape, computed),
                              buffer, expr::denseStrides(shape));
}

} // namespace solder::codegen
