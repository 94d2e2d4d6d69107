#include "passes/gpu/lower/PtxTiles.h"

#include "dialects/kernel/TileOps.h"
#include "passes/analysis/Sizes.h"
#include "passes/gpu/lower/Statement.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

using namespace mlir;
using namespace solder::kernel;
using llvm::formatv;

namespace solder::gpu {
namespace {

std::string list(ArrayRef<std::string> names) { return "{" + llvm::join(names, ", ") + "}"; }

SmallVector<std::string> resultsOf(Statement &ptx, Operation *op) {
  return llvm::map_to_vector(op->getResultTypes(), [&](Type type) { return ptx.result(type); });
}

SmallVector<std::string> operandsOf(Statement &ptx, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value x) { return ptx.operand(x); });
}

std::string barrierOf(Statement &ptx, auto op, auto to) {
  return ptx.address(op.getBarriers(), to.getBarriers(), to.getIndex(), 0);
}

bool isFromSm90(Operation *op) {
  return targetOf(op->getParentOfType<ModuleOp>()).computeCapability >= 90;
}

Value syncWarp(Emitter &b, SyncWarpOp, SyncWarpOp::Adaptor) {
  Statement(b).emit("bar.warp.sync -1;");
  return {};
}

Value setRegisters(Emitter &b, SetRegistersOp op, SetRegistersOp::Adaptor) {
  Statement(b).emit(formatv("setmaxnreg.{0}.sync.aligned.u32 {1};", op.getGrows() ? "inc" : "dec",
                            op.getCount()));
  return {};
}

Value initialize(Emitter &b, MbarrierInitOp op, MbarrierInitOp::Adaptor to) {
  Statement ptx(b);
  std::string text =
      formatv("mbarrier.init.shared.b64 [{0}], {1};", barrierOf(ptx, op, to), op.getArrivals());
  // The copy engine must see it too.
  if (isFromSm90(op))
    text += " fence.proxy.async.shared::cta;";
  ptx.emit(text);
  return {};
}

Value arrive(Emitter &b, MbarrierArriveOp op, MbarrierArriveOp::Adaptor to) {
  Statement ptx(b);
  const std::string guard = ptx.guard(to.getMask()), barrier = barrierOf(ptx, op, to);
  if (op.getBytes() == 0)
    ptx.emit(formatv("{0}mbarrier.arrive.shared.b64 _, [{1}];", guard, barrier));
  else
    ptx.emit(formatv("{0}mbarrier.arrive.expect_tx.shared.b64 _, [{1}], {2};", guard, barrier,
                     op.getBytes()));
  return {};
}

/// From sm_90 on a warp may sleep while it waits.
Value await(Emitter &b, MbarrierWaitOp op, MbarrierWaitOp::Adaptor to) {
  Statement ptx(b);
  const std::string barrier = barrierOf(ptx, op, to);
  ptx.emit(
      formatv("{{ .reg .pred over; again: mbarrier.{0}_wait.parity.shared.b64 over, [{1}], {2}; "
              "@!over bra again; }",
              isFromSm90(op) ? "try" : "test", barrier, ptx.operand(to.getParity())));
  return {};
}

Value afterCopies(Emitter &b, MbarrierAfterCopiesOp op, MbarrierAfterCopiesOp::Adaptor to) {
  Statement ptx(b);
  ptx.emit("cp.async.mbarrier.arrive.noinc.shared.b64 [" + barrierOf(ptx, op, to) + "];");
  return {};
}

Value loadTile(Emitter &b, LoadTileOp op, LoadTileOp::Adaptor to) {
  Statement ptx(b);
  const std::string map = ptx.operand(to.getMap()), corner = list(operandsOf(ptx, to.getCorner()));
  const std::string panel = ptx.address(op.getTiles(), to.getTiles(), to.getIndex(), 0);
  ptx.emit(formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::complete_tx::bytes "
                   "[{1}], [{2}, {3}], [{4}];",
                   to.getCorner().size(), panel, map, corner,
                   ptx.address(op.getBarriers(), to.getBarriers(), to.getBarrier(), 0)));
  return {};
}

Value fillChunk(Emitter &b, FillChunkOp op, FillChunkOp::Adaptor to) {
  Statement ptx(b);
  const std::string chunk = ptx.address(op.getTiles(), to.getTiles(), to.getIndex(), 0);
  const std::string source = ptx.address(op.getSource(), to.getSource(), to.getSourceIndex(), 0);
  ptx.emit(formatv("cp.async.cg.shared.global [{0}], [{1}], 16, {2};", chunk, source,
                   ptx.operand(to.getBytes())));
  return {};
}

SmallVector<Value> loadMatrices(Emitter &b, LoadMatricesOp op, LoadMatricesOp::Adaptor to) {
  Statement ptx(b);
  const std::string words = list(resultsOf(ptx, op));
  return ptx.emit(formatv("ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 {1}, [{2}];",
                          op.getTransposes() ? ".trans" : "", words,
                          ptx.address(op.getTiles(), to.getTiles(), to.getIndex(), 0)));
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
  const std::string sums = list(resultsOf(ptx, op));
  ptx.tie(to.getSums());
  const SmallVector<std::string> words = operandsOf(ptx, to.getWords());
  auto addressOf = [&](Value byte) {
    return byte ? ptx.address(op.getTiles(), to.getTiles(), byte, 0) : "";
  };
  const Descriptor left("left", addressOf(to.getLeft()), op.getLeftPitch(), op.getLeftTransposed());
  const Descriptor right("right", addressOf(to.getRight()), op.getRightPitch(),
                         op.getRightTransposed());

  const Type format = op.getFormat();
  const int bytes = expr::bytesOf(format);
  const StringRef type = format.isBF16()               ? "bf16"
                         : format.isF16()              ? "f16"
                         : isa<Float8E5M2Type>(format) ? "e5m2"
                                                       : "e4m3";
  std::string transposes;
  if (bytes == 2 && words.empty())
    transposes += op.getLeftTransposed() ? ", 1" : ", 0";
  if (bytes == 2)
    transposes += op.getRightTransposed() ? ", 1" : ", 0";
  std::string text = "{ " + (words.empty() ? left.declare() : "") + right.declare();
  text += "wgmma.fence.sync.aligned;\n";
  for (unsigned step = 0; step < op.getSteps(); ++step) {
    text += (words.empty() ? left.moveTo(step) : "") + right.moveTo(step);
    text += formatv(
        "wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} {3}, {4}, right, {5}, 1, 1{6};\n",
        2 * op.getNumResults(), kStepBytes / bytes, type, sums,
        words.empty() ? "left" : list(ArrayRef(words).slice(size_t(4) * step, 4)),
        int(step > 0 || !op.getSums().empty()), transposes);
  }
  return ptx.emit(text + "wgmma.commit_group.sync.aligned; }");
}

/// The sums pass through the statement, so that nothing that uses them moves above it.
SmallVector<Value> awaitMma(Emitter &b, AwaitMmaOp op, AwaitMmaOp::Adaptor to) {
  Statement ptx(b);
  resultsOf(ptx, op);
  ptx.tie(to.getSums());
  return ptx.emit(formatv("wgmma.wait_group.sync.aligned {0};", op.getPending()));
}

} // namespace

void addTilePatterns(const LLVMTypeConverter &types, RewritePatternSet &patterns) {
  addPattern<SyncWarpOp>(types, patterns, syncWarp);
  addPattern<SetRegistersOp>(types, patterns, setRegisters);
  addPattern<MbarrierInitOp>(types, patterns, initialize);
  addPattern<MbarrierArriveOp>(types, patterns, arrive);
  addPattern<MbarrierWaitOp>(types, patterns, await);
  addPattern<MbarrierAfterCopiesOp>(types, patterns, afterCopies);
  addPattern<LoadTileOp>(types, patterns, loadTile);
  addPattern<FillChunkOp>(types, patterns, fillChunk);
  addPattern<LoadMatricesOp>(types, patterns, loadMatrices);
  addPattern<GroupMmaOp>(types, patterns, groupMma);
  addPattern<AwaitMmaOp>(types, patterns, awaitMma);
}

void passTileMaps(func::FuncOp kernel) {
  for (auto [position, map] : llvm::enumerate(tileMapsOf(kernel))) {
    Emitter b(map.getLoc(), map);
    (void)kernel.insertArgument(position, b.getType<LLVM::LLVMPointerType>(), {}, map.getLoc());
    map.replaceAllUsesWith(
        Value(LLVM::PtrToIntOp::create(b, map.getType(), kernel.getArgument(position))));
    map.erase();
  }
}

void markTileMaps(LLVM::LLVMFuncOp kernel) {
  constexpr int kMapBytes = 128, kMapAlignment = 64;
  Builder b(kernel);
  // All other pointers are to global memory.
  for (auto [position, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    if (type != b.getType<LLVM::LLVMPointerType>())
      return;
    kernel.setArgAttr(position, LLVM::LLVMDialect::getByValAttrName(),
                      TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), kMapBytes)));
    kernel.setArgAttr(position, LLVM::LLVMDialect::getAlignAttrName(),
                      b.getI64IntegerAttr(kMapAlignment));
  }
}

} // namespace solder::gpu
