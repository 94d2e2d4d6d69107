// The layers of a model are the same few fusions on other tensors. Only the first of each kind
// goes on down the pipeline; `--expand-repeats` launches its kernels again for the others.

#include "passes/Passes.h"
#include "passes/emit/Instances.h"
#include "passes/emit/Repeats.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include <map>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_SHAREEQUALFUSIONS
#include "passes/Passes.h.inc"
namespace {

using kernel::ArgumentAttr;
using kernel::ArgumentKind;

using Buffers = DenseMap<Attribute, BufferOp>;

/// All that a later pass can learn of a fusion, except which tensors and host scalars it uses. It
/// leaves out only what it names, so a new op or attribute can cost a match but not cause one.
class Description {
public:
  Description(FusionOp fusion, const Buffers &buffers) : buffers(buffers) {
    addAttributes(fusion, {fusion.getEndingsAttrName(), fusion.getReductionsAttrName(),
                           fusion.getInstancesAttrName()});
    addRegions(fusion);
    if (ArrayAttr instances = fusion.getInstancesAttr())
      for (auto row : instances.getAsRange<ArrayAttr>()) {
        addNumber(row.size());
        for (auto argument : row.getAsRange<ArgumentAttr>())
          addArgument(argument);
      }
    addAliases();
  }

  /// Its tensors and host scalars, in the order in which `key` numbers them.
  ArrayAttr arguments(Builder &b) const {
    return b.getArrayAttr(llvm::to_vector(positions.keys()));
  }

  std::vector<uintptr_t> key;

private:
  void addNumber(size_t number) { key.push_back(number); }
  /// Types, attributes and names are unique in their context.
  void addUnique(auto thing) {
    key.push_back(reinterpret_cast<uintptr_t>(thing.getAsOpaquePointer()));
  }

  void addAttributes(Operation *op, ArrayRef<StringAttr> ignored) {
    for (NamedAttribute attribute : op->getAttrDictionary())
      if (!llvm::is_contained(ignored, attribute.getName())) {
        addUnique(attribute.getName());
        addUnique(attribute.getValue());
      }
    addNumber(0);
  }

  void define(ValueRange defined) {
    addNumber(defined.size());
    for (Value value : defined) {
      addUnique(value.getType());
      values.try_emplace(value, values.size());
    }
  }

  void addRegions(Operation *op) {
    for (Region &region : op->getRegions()) {
      addNumber(region.getBlocks().size());
      for (Block &block : region) {
        define(block.getArguments());
        addNumber(block.getOperations().size());
        for (Operation &inner : block)
          addOp(&inner);
      }
    }
  }

  void addOp(Operation *op) {
    addUnique(op->getName());
    addNumber(op->getNumOperands());
    for (Value operand : op->getOperands()) {
      auto buffer = operand.getDefiningOp<BufferOp>();
      addNumber(size_t(bool(buffer)));
      if (buffer)
        addArgument(argumentFor(buffer));
      else if (auto inner = values.find(operand); inner != values.end())
        addNumber(inner->second);
      else
        addUnique(operand);
    }
    if (auto scalar = dyn_cast<ScalarOp>(op))
      addArgument(argumentFor(scalar));
    else
      addAttributes(op, {});
    addRegions(op);
    define(op->getResults());
  }

  void addArgument(ArgumentAttr argument) {
    addNumber(size_t(argument.getKind()));
    if (!isReplaceable(argument))
      return addUnique(argument);
    const auto [entry, isNew] = positions.try_emplace(argument, positions.size());
    addNumber(entry->second);
    if (BufferOp buffer = isNew ? buffers.lookup(argument) : nullptr) {
      addUnique(buffer.getType());
      addAttributes(buffer, {buffer.getIndexAttrName(), buffer.getAliasesAttrName(),
                             buffer.getExactAliasesAttrName()});
    }
  }

  /// Whether each output shares memory with any inputs, and with which of the fusion's own.
  void addAliases() {
    for (Attribute argument : positions.keys()) {
      BufferOp buffer = buffers.lookup(argument);
      if (!buffer)
        continue;
      for (std::optional<ArrayRef<int>> inputs : {buffer.getAliases(), buffer.getExactAliases()}) {
        addNumber(size_t(inputs.has_value()));
        for (int input : inputs.value_or(ArrayRef<int>()))
          if (const auto *own = positions.find(
                  ArgumentAttr::get(buffer.getContext(), ArgumentKind::input, input));
              own != positions.end())
            addNumber(own->second + 1);
        addNumber(0);
      }
    }
  }

  const Buffers &buffers;
  DenseMap<Value, size_t> values;
  llvm::MapVector<Attribute, size_t> positions;
};

/// The trace nodes that a fusion computes.
Location workOf(FusionOp fusion) {
  llvm::SetVector<Location> locations;
  for (Operation &op : *fusion.getBody())
    if (!isa<ReadOp>(op))
      locations.insert(op.getLoc());
  return Builder(fusion).getFusedLoc(locations.getArrayRef());
}

struct Original {
  FusionOp fusion;
  ArrayAttr arguments;
  /// Given when it is first repeated.
  std::optional<unsigned> id;
};

struct ShareEqualFusions : impl::ShareEqualFusionsBase<ShareEqualFusions> {
  void runOnOperation() override {
    const auto fusions = llvm::to_vector(getOperation().getOps<FusionOp>());
    if (fusions.size() < 2)
      return;
    Buffers buffers;
    for (auto buffer : getOperation().getOps<BufferOp>())
      buffers[argumentFor(buffer)] = buffer;

    OpBuilder b(&getContext());
    std::map<std::vector<uintptr_t>, Original> originals;
    unsigned repeated = 0;
    for (FusionOp fusion : fusions) {
      Description description(fusion, buffers);
      const ArrayAttr arguments = description.arguments(b);
      const auto [entry, isNew] =
          originals.try_emplace(std::move(description.key), Original{fusion, arguments});
      if (isNew)
        continue;
      Original &original = entry->second;
      if (!original.id) {
        original.id = repeated++;
        b.setInsertionPoint(original.fusion);
        BeginOriginalOp::create(b, b.getUnknownLoc(), *original.id);
        b.setInsertionPointAfter(original.fusion);
        EndOriginalOp::create(b, b.getUnknownLoc());
      }
      // The schedule "unfused" must take them all apart.
      if (!fusion.getReductions().empty())
        original.fusion.setReductions(llvm::to_vector(
            llvm::concat<const int>(original.fusion.getReductions(), fusion.getReductions())));
      b.setInsertionPoint(fusion);
      RepeatOp::create(b, workOf(fusion), *original.id,
                       b.getArrayAttr({original.arguments, arguments}), fusion.getEndingsAttr());
      fusion.erase();
    }
  }
};

} // namespace
} // namespace solder
