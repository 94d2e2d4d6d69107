#include "passes/gpu/lower/PtxProducts.h"

#include "dialects/kernel/TileOps.h"
#include "passes/gpu/lower/Statement.h"

#include <llvm/Support/FormatVariadic.h>

using namespace mlir;
using namespace solder::kernel;
using llvm::formatv;

namespace solder::gpu {
namespace {

StringRef nameOfFormat(Type format, bool isUnsigned) {
  return format.isInteger() ? (isUnsigned ? "u8" : "s8")
         : format.isF32()   ? "tf32"
                            : ptxNameOf(format);
}

StringRef nameOfSums(Operation *op) {
  const Type type = op->getResult(0).getType();
  return type.isInteger() ? "s32" : ptxNameOf(type);
}

/// Those of the results and of the two factors.
std::string typesOf(auto op) {
  return formatv("{0}.{1}.{2}", nameOfSums(op), nameOfFormat(op.getFormat(), op.getLeftUnsigned()),
                 nameOfFormat(op.getFormat(), op.getRightUnsigned()));
}

SmallVector<Value> mma(Emitter &b, MmaOp op, MmaOp::Adaptor to) {
  Statement ptx(b);
  const SmallVector<std::string> results = ptx.resultsOf(op),
                                 operands = ptx.operandsOf(to.getOperands());
  const ArrayRef<std::string> tall = ArrayRef(operands).take_front(4),
                              flat = ArrayRef(operands).slice(4, 2),
                              sums = ArrayRef(operands).take_back(4);
  auto instruction = [&](int rows, int depth, std::array<ArrayRef<std::string>, 4> lists) {
    return formatv("mma.sync.aligned.m{0}n8k{1}.row.col.{2}.{3} {4}, {5}, {6}, {7};", rows, depth,
                   typesOf(op), nameOfSums(op), listOf(lists[0]), listOf(lists[1]),
                   listOf(lists[2]), listOf(lists[3]))
        .str();
  };
  if (!op.getInQuarters()) {
    const int depth = std::max(8, kStepBytes / expr::bytesOf(op.getFormat()));
    return ptx.emit(instruction(16, depth, {results, tall, flat, sums}), /*touchesMemory=*/false);
  }
  std::string text;
  for (size_t word = 0; word < tall.size(); ++word) {
    const ArrayRef<std::string> own = ArrayRef(results).slice(word % 2 * 2, 2);
    text += instruction(
        8, 4, {own, tall[word], flat[word / 2], word < 2 ? sums.slice(word * 2, 2) : own});
  }
  return ptx.emit(text, /*touchesMemory=*/false);
}

/// A matrix in shared memory, as `wgmma` takes it: in a register of 64 bits, which has its address,
/// the distance to the next panel and that to the next 8 lines, all in units of 16 bytes, and the
/// swizzle.
class Descriptor {
public:
  Descriptor(StringRef name, std::string address, unsigned pitch, bool isTransposed)
      : name(name), address(std::move(address)), pitch(pitch), isTransposed(isTransposed) {}

  std::string declare() const {
    return formatv(".reg .b32 {0}Start, {0}Low; .reg .b64 {0}; shr.u32 {0}Start, {1}, 4; ", name,
                   StringRef(address).split('+').first);
  }

  std::string moveTo(unsigned step) const {
    constexpr unsigned kUnit = 16, kSwizzleOfLine = 1U << 30, kLinesOfStep = 16;
    constexpr unsigned kStepsOfLine = kLineBytes / kStepBytes;
    const unsigned offset = isTransposed
                                ? step * kLinesOfStep * kLineBytes
                                : step / kStepsOfLine * pitch + step % kStepsOfLine * kStepBytes;
    const unsigned leading = isTransposed ? pitch / kUnit : 1;
    return formatv("add.u32 {0}Low, {0}Start, {1}; mov.b64 {0}, {{{0}Low, {2}}; ", name,
                   offset / kUnit + (leading << 16), kPanelAlignment / kUnit | kSwizzleOfLine);
  }

private:
  StringRef name;
  std::string address;
  unsigned pitch;
  bool isTransposed;
};

SmallVector<Value> groupMma(Emitter &b, GroupMmaOp op, GroupMmaOp::Adaptor to) {
  Statement ptx(b);
  const std::string sums = listOf(ptx.resultsOf(op));
  ptx.tie(to.getSums());
  const SmallVector<std::string> words = ptx.operandsOf(to.getWords());
  auto addressOf = [&](Value byte) {
    return byte ? ptx.address(op.getTiles(), to.getTiles(), byte, 0) : "";
  };
  const Descriptor left("left", addressOf(to.getLeft()), op.getLeftPitch(), op.getLeftTransposed());
  const Descriptor right("right", addressOf(to.getRight()), op.getRightPitch(),
                         op.getRightTransposed());

  const int bytes = expr::bytesOf(op.getFormat());
  // The factors' signs, and whether they are transposed, as far as the format has a choice.
  std::string choices = op.getFormat().isInteger() ? "" : ", 1, 1";
  if (bytes == 2 && words.empty())
    choices += op.getLeftTransposed() ? ", 1" : ", 0";
  if (bytes == 2)
    choices += op.getRightTransposed() ? ", 1" : ", 0";
  const std::string adds = op.getAdds()           ? ptx.operand(to.getAdds())
                           : op.getSums().empty() ? "0"
                                                  : "1";
  std::string text = "{ " + (words.empty() ? left.declare() : "") + right.declare();
  text += "wgmma.fence.sync.aligned;\n";
  for (unsigned step = 0; step < op.getSteps(); ++step) {
    text += (words.empty() ? left.moveTo(step) : "") + right.moveTo(step);
    text += formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2} {3}, {4}, right, {5}{6};\n",
                    2 * op.getNumResults(), kStepBytes / bytes, typesOf(op), sums,
                    words.empty() ? "left" : listOf(ArrayRef(words).slice(size_t(4) * step, 4)),
                    step > 0 ? "1" : adds, choices);
  }
  return ptx.emit(text + "wgmma.commit_group.sync.aligned; }");
}

/// The sums pass through the statement, so that nothing that uses them moves above it.
SmallVector<Value> awaitMma(Emitter &b, AwaitMmaOp op, AwaitMmaOp::Adaptor to) {
  Statement ptx(b);
  ptx.resultsOf(op);
  ptx.tie(to.getSums());
  return ptx.emit(formatv("wgmma.wait_group.sync.aligned {0};", op.getPending()));
}

} // namespace

void addProductPatterns(const LLVMTypeConverter &types, RewritePatternSet &patterns) {
  addPattern<MmaOp>(types, patterns, mma);
  addPattern<GroupMmaOp>(types, patterns, groupMma);
  addPattern<AwaitMmaOp>(types, patterns, awaitMma);
}

} // namespace solder::gpu
