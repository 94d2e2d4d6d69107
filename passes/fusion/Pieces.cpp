#include "passes/fusion/Pieces.h"

#include "passes/fusion/Limits.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

using Seams = Pieces::Seams;

/// Up to this many pieces, a select for each costs little.
constexpr size_t kFewPieces = 8;
/// Nested concats count as one up to this many pieces, which keeps a chain of updates linear.
constexpr size_t kMostPieces = 128;
/// Runs of fewer elements share their cache lines with their neighbours.
constexpr int64_t kShortRun = 32;
constexpr int64_t kTypicalSize = 1024;

bool isFixed(const Formulas &bounds) {
  return llvm::all_of(bounds, std::mem_fn(&Formula::isConstant));
}

Formulas lengthsOf(const Formulas &bounds) {
  Formulas lengths;
  for (auto [start, stop] : llvm::zip(bounds, llvm::drop_begin(bounds)))
    lengths.push_back(stop - start);
  return lengths;
}

Value viewOf(OpBuilder &b, Value source, const Formulas &shape, const Formulas &index) {
  if (shape == shapeOf(source) && index == indexOf(shape))
    return source;
  return ViewOp::create(b, source.getLoc(), b.getType<expr::TensorType>(shape, elementOf(source)),
                        source, nullptr, index);
}

/// A stretch of `tensor` along an axis, taken from the innermost piece that holds all of it.
Value stretchOf(OpBuilder &b, Value tensor, unsigned axis, Formula start, const Formula &length) {
  for (bool descends = true; descends;) {
    auto concat = tensor.getDefiningOp<ConcatOp>();
    descends = false;
    for (unsigned i = 0; concat && concat.getAxis() == axis && i < concat->getNumOperands(); ++i) {
      Formula within = start - concat.getOffset(i);
      Value piece = concat.getInputs()[i];
      if (within.isNonNegative() && (shapeOf(piece)[axis] - within - length).isNonNegative()) {
        std::tie(tensor, start, descends) = std::tuple(piece, within, true);
        break;
      }
    }
  }
  Formulas shape = shapeOf(tensor);
  shape[axis] = length;
  Formulas index = indexOf(shape);
  index[axis] = index[axis] + start;
  return viewOf(b, tensor, shape, index);
}

} // namespace

Pieces::Pieces(ModuleOp module)
    : sizes(module), isCpu(targetOf(module).kind == runtime::Target::Kind::cpu) {
  for (TensorOp op : module.getOps<TensorOp>())
    if (SeamsRef own = find(op); own && own->bounds.size() > 2)
      seams[op->getResult(0)] = own;
}

Pieces::SeamsRef Pieces::find(Operation *op) const {
  if (auto concat = dyn_cast<ConcatOp>(op))
    return find(concat);
  if (auto view = dyn_cast<ViewOp>(op))
    return find(view);
  SeamsRef finest;
  for (OpOperand &use : op->getOpOperands())
    if (SeamsRef other = seams.lookup(use.get());
        other && cast<TensorOp>(op).isAligned(use.getOperandNumber()) &&
        (!finest || other->bounds.size() > finest->bounds.size()))
      finest = other;
  if (!finest || !finest->isBare)
    return finest;
  return std::make_shared<Seams>(Seams{finest->shape, finest->axis, finest->bounds, false});
}

Pieces::SeamsRef Pieces::find(ConcatOp concat) const {
  Seams own{shapeOf(concat), concat.getAxis(), {0}};
  Formulas nested = {0};
  for (Value piece : concat.getInputs()) {
    Formula start = own.bounds.back();
    own.bounds.push_back(start + shapeOf(piece)[own.axis]);
    SeamsRef inner = seams.lookup(piece);
    if (inner && inner->isBare && inner->axis == own.axis && inner->shape == shapeOf(piece))
      for (const Formula &bound : ArrayRef(inner->bounds).drop_front().drop_back())
        nested.push_back(start + bound);
    nested.push_back(own.bounds.back());
  }
  if (nested.size() <= kMostPieces + 1)
    own.bounds = nested;
  return std::make_shared<Seams>(own);
}

Pieces::SeamsRef Pieces::find(ViewOp view) const {
  SeamsRef source = seams.lookup(view.getSource());
  if (!source || view.getPositions())
    return nullptr;
  Formulas shape = shapeOf(view), index = view.getIndex(), own = indexOf(shape);
  Formulas sourceShape = shapeOf(view.getSource());
  if (countOf(view) == countOf(view.getSource()) &&
      linearize(index, sourceShape) == linearize(own, shape))
    return source;
  // A slice keeps the seams that lie inside it.
  unsigned axis = source->axis;
  if (source->shape != sourceShape || shape.size() != sourceShape.size() ||
      !isFixed(source->bounds) || !shape[axis].isConstant() ||
      !(index[axis] - own[axis]).isConstant())
    return nullptr;
  Seams kept{shape, axis, {0}, source->isBare};
  for (const Formula &bound : source->bounds)
    if (int64_t at = bound.constantTerm() - index[axis].constantTerm();
        at > 0 && at < shape[axis].constantTerm())
      kept.bounds.emplace_back(at);
  kept.bounds.push_back(shape[axis]);
  return std::make_shared<Seams>(kept);
}

/// Empty if the value is better stored whole.
Formulas Pieces::chooseBounds(const Seams &own, const Formula &stride, bool isWorthLaunches,
                              bool isTied) const {
  Formulas lengths = lengthsOf(own.bounds);
  bool areMany = lengths.size() > kFewPieces;
  auto typical = [&](const Formula &size) { return std::abs(sizes.hint(size, kTypicalSize)); };
  int64_t total = typical(own.bounds.back());
  bool isShort = double(total) * double(typical(stride)) < 2 * kShortRun;
  // A CPU would have to gather the lanes of short pieces.
  if (isTied && !areMany && !(isShort && isCpu))
    return {};
  if (llvm::all_equal(lengths))
    return own.bounds;
  // As in a solver along a short axis. Equal pieces can share a kernel.
  if (isFixed(own.bounds) && total <= 2 * std::ssize(lengths) && lengths.size() > 2) {
    auto each = llvm::seq(total + 1);
    return {each.begin(), each.end()};
  }
  bool isPadding = llvm::any_of(lengths, [&](auto &x) { return typical(x) > total / 4 * 3; });
  return areMany || (isWorthLaunches && !isPadding && !isShort) ? own.bounds : Formulas();
}

Pieces::Split Pieces::split(StoreOp store, bool isWorthLaunches, bool isTied) {
  Value value = store.getValue();
  SeamsRef own = seams.lookup(value);
  Formulas shape = shapeOf(value), strides = store.getStrides();
  if (!own || (own->shape != shape && strides != denseStrides(shape)))
    return {{store}};
  if (own->shape != shape)
    strides = denseStrides(own->shape);
  Formula stride = strides[own->axis];
  Formulas bounds = chooseBounds(*own, stride, isWorthLaunches, isTied);
  if (bounds.empty())
    return {{store}};

  OpBuilder b(store);
  if (own->shape != shape)
    value = viewOf(b, value, own->shape,
                   delinearize(linearize(indexOf(own->shape), own->shape), shape));
  Formulas lengths = lengthsOf(bounds);
  int64_t run = std::abs(sizes.hint(stride * lengths.front(), kTypicalSize));
  Split result{.belongTogether =
                   llvm::all_equal(lengths) &&
                   (run < kShortRun || lengths.size() <= kFewPieces || !isWorthLaunches)};
  for (auto [start, length] : llvm::zip(bounds, lengths)) {
    Value piece = stretchOf(b, value, own->axis, start, length);
    Formula offset = store.getOffset().value_or(0) + start * stride;
    auto part = StoreOp::create(b, store.getLoc(), piece, store.getBuffer(), strides,
                                b.getAttr<FormulaAttr>(offset), store.getReasonAttr());
    // A piece may be joined along another axis, or from more pieces than were counted.
    bool isJoined = piece.getDefiningOp<ConcatOp>() != nullptr;
    result.stores.append(isJoined ? split(part, isWorthLaunches, isTied).stores
                                  : SmallVector<StoreOp>{part});
  }
  auto buffer = store.getBuffer().getDefiningOp<BufferOp>();
  buffer.setInPieces(!buffer.getScattered());
  store.erase();
  return result;
}

} // namespace solder::fusion
