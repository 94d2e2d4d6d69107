#include "passes/gpu/lower/PtxTiles.h"

#include "dialects/kernel/TileOps.h"
#include "passes/analysis/Sizes.h"
#include "passes/gpu/lower/Statement.h"

#include <llvm/Support/FormatVariadic.h>

using namespace mlir;
using namespace solder::kernel;
using llvm::formatv;

namespace solder::gpu {
namespace {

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

/// The mask changes no address. It keeps the assembler from writing this one with a negative offset
/// from its neighbour's, after which compute-sanitizer takes the copies to race with their readers.
Value afterCopies(Emitter &b, MbarrierAfterCopiesOp, MbarrierAfterCopiesOp::Adaptor to) {
  Statement ptx(b);
  const Value barrier = LLVM::GEPOp::create(b, to.getBarriers().getType(), b.getI64Type(),
                                            to.getBarriers(), to.getIndex());
  ptx.emit(formatv("{{ .reg .b32 at; and.b32 at, {0}, -8; "
                   "cp.async.mbarrier.arrive.noinc.shared.b64 [at]; }",
                   ptx.operand(LLVM::PtrToIntOp::create(b, b.getI32Type(), barrier))));
  return {};
}

Value loadTile(Emitter &b, LoadTileOp op, LoadTileOp::Adaptor to) {
  Statement ptx(b);
  const std::string map = ptx.operand(to.getMap()), corner = listOf(ptx.operandsOf(to.getCorner()));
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
  const std::string words = listOf(ptx.resultsOf(op));
  return ptx.emit(formatv("ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 {1}, [{2}];",
                          op.getTransposes() ? ".trans" : "", words,
                          ptx.address(op.getTiles(), to.getTiles(), to.getIndex(), 0)));
}

SmallVector<Value> loadChunk(Emitter &b, LoadChunkOp op, LoadChunkOp::Adaptor to) {
  Statement ptx(b);
  const std::string elements = listOf(ptx.resultsOf(op));
  const std::string vector =
      op.getNumResults() > 1 ? formatv(".v{0}", op.getNumResults()).str() : "";
  return ptx.emit(
      formatv("ld.shared{0}.b{1} {2}, [{3}];", vector, op.getType(0).getIntOrFloatBitWidth(),
              elements, ptx.address(op.getTiles(), to.getTiles(), to.getIndex(), op.getOffset())));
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
  addPattern<LoadChunkOp>(types, patterns, loadChunk);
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
