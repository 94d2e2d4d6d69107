#include "dialects/kernel/TileOps.h"
#include "passes/Passes.h"
#include "passes/emit/ConvertToLlvm.h"
#include "passes/gpu/lower/PtxMemory.h"
#include "passes/gpu/lower/PtxProducts.h"
#include "passes/gpu/lower/PtxTiles.h"
#include "passes/gpu/lower/Reductions.h"
#include "passes/gpu/lower/Statement.h"
#include "runtime/Plan.h"

#include <llvm/Support/FormatVariadic.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_CONVERTTONVVM
#include "passes/Passes.h.inc"
namespace {

using namespace kernel;
using gpu::addPattern;

constexpr StringLiteral kSharedMemory = "solder_shared";

Value intrinsic(Emitter &b, const Twine &name, Type result = {}, ValueRange operands = {}) {
  StringAttr full = b.getStringAttr("llvm.nvvm." + name);
  if (result)
    return LLVM::CallIntrinsicOp::create(b, result, full, operands).getResult(0);
  LLVM::CallIntrinsicOp::create(b, full, operands);
  return {};
}

Value word(Emitter &b, int64_t value) { return LLVM::ConstantOp::create(b, b.getI32Type(), value); }

StringRef intrinsicOf(Function function) {
  switch (function) {
  case Function::exp2:
    return "ex2.approx.ftz.f32";
  case Function::reciprocal:
    return "rcp.approx.ftz.f";
  default:
    return "rsqrt.approx.f";
  }
}

Value lowerAlloc(Emitter &b, AllocOp op, AllocOp::Adaptor) {
  if (!op.getOffset())
    return {};
  auto pointer = b.getType<LLVM::LLVMPointerType>(gpu::kSharedAddressSpace);
  Value start = LLVM::AddressOfOp::create(b, pointer, kSharedMemory);
  return LLVM::GEPOp::create(b, pointer, b.getI8Type(), start, word(b, int64_t(*op.getOffset())));
}

/// A bf16 is the top half of its f32, so a packed pair widens with one shift and one mask.
Value lowerWidening(Emitter &b, arith::ExtFOp op, arith::ExtFOp::Adaptor to) {
  if (!op.getIn().getType().isBF16() || !op.getType().isF32())
    return {};
  Value bits = LLVM::ZExtOp::create(b, b.getI32Type(),
                                    LLVM::BitcastOp::create(b, b.getI16Type(), to.getIn()));
  return LLVM::BitcastOp::create(b, b.getF32Type(), LLVM::ShlOp::create(b, bits, word(b, 16)));
}

Value convertPair(Emitter &b, Type result, ValueRange operands, const Twine &text,
                  StringRef constraints) {
  return LLVM::InlineAsmOp::create(b, result, operands, text.str(), constraints,
                                   /*has_side_effects=*/false, /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

/// Rounds to bf16 and back in one instruction, as the upper of a pair whose lower is 0. The
/// instruction for a single number has a quarter of that one's throughput, and needs a shift too.
void roundInPlace(arith::TruncFOp op) {
  auto widens = [](Operation *user) {
    return isa<arith::ExtFOp>(user) && user->getResult(0).getType().isF32();
  };
  if (!op.getType().isBF16() || !op.getIn().getType().isF32() ||
      !llvm::all_of(op->getUsers(), widens))
    return;
  Emitter b(op.getLoc(), op);
  const Scalar bits(b, convertPair(b, b.getI32Type(), op.getIn(),
                                   "cvt.rn.bf16x2.f32 $0, $1, 0f00000000;", "=r,f"));
  const Value rounded = bits.bitcast(b.getF32Type());
  for (Operation *user : op->getUsers())
    user->getResult(0).replaceAllUsesWith(rounded);
}

/// `cvt` rounds, saturates and takes NaN to 0, except from or to 64 bits.
void useSaturatingConversion(arith::SelectOp select) {
  auto isUnsigned = select->getAttrOfType<BoolAttr>(kSaturatesAttr);
  auto test = select.getCondition().getDefiningOp<arith::CmpFOp>();
  if (!isUnsigned || !test || !test.getRhs().getType().isF32() || select.getType().isInteger(64))
    return;
  Value x = test.getRhs();
  Operation *source = x.getDefiningOp();
  StringRef rounding = isa_and_nonnull<math::RoundEvenOp>(source) ? "rni"
                       : isa_and_nonnull<math::FloorOp>(source)   ? "rmi"
                       : isa_and_nonnull<math::CeilOp>(source)    ? "rpi"
                                                                  : "rzi";
  std::string text =
      llvm::formatv("cvt.{0}.{1}{2}.f32 $0, $1;", rounding, isUnsigned.getValue() ? 'u' : 's',
                    select.getType().getIntOrFloatBitWidth());
  Emitter b(select.getLoc(), select);
  Value wide = LLVM::InlineAsmOp::create(
                   b, b.getI32Type(), rounding == "rzi" ? x : source->getOperand(0), text, "=r,f",
                   /*has_side_effects=*/false, /*is_align_stack=*/false, LLVM::TailCallKind::None,
                   nullptr, nullptr)
                   .getRes();
  select.replaceAllUsesWith(Value(Scalar(b, wide).to(select.getType())));
}

StringRef pairOf(Type format) { return isa<Float8E5M2Type>(format) ? "e5m2x2" : "e4m3x2"; }

/// A vote for each bit is faster than the instruction `match`.
Value lowerMatch(Emitter &b, MatchOp op, MatchOp::Adaptor to) {
  std::string text = "{ .reg .b32 bit, votes; .reg .pred isSet; mov.b32 $0, -1; ";
  for (unsigned bit = 0; bit < op.getBits(); ++bit)
    text += llvm::formatv("and.b32 bit, $1, {0}; setp.ne.b32 isSet, bit, 0; "
                          "vote.sync.ballot.b32 votes, isSet, -1; @!isSet not.b32 votes, votes; "
                          "and.b32 $0, $0, votes; ",
                          1 << bit);
  return LLVM::InlineAsmOp::create(b, b.getI32Type(), to.getValue(), text + "}", "=&r,r",
                                   /*has_side_effects=*/true, /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

/// `a * b + c` in each half. Before sm_90 that is all the arithmetic that bf16 has.
Value multiplyAddPair(Emitter &b, Type format, ValueRange operands) {
  return convertPair(b, b.getI32Type(), operands,
                     "fma.rn." + gpu::ptxNameOf(format) + "x2 $0, $1, $2, $3;", "=r,r,r,r");
}

Value lowerJoin(Emitter &b, JoinPairOp op, JoinPairOp::Adaptor to) {
  Value pair = LLVM::PoisonOp::create(b, VectorType::get(2, to.getLow().getType()));
  for (auto [place, half] : llvm::enumerate(to.getOperands()))
    pair = LLVM::InsertElementOp::create(b, pair, half, word(b, int64_t(place)));
  return LLVM::BitcastOp::create(b, op.getType(), pair);
}

void addPatterns(const LLVMTypeConverter &types, RewritePatternSet &patterns) {
  gpu::addMemoryPatterns(types, patterns);
  gpu::addProductPatterns(types, patterns);
  gpu::addTilePatterns(types, patterns);
  addPattern<AllocOp>(types, patterns, lowerAlloc);
  addPattern<arith::ExtFOp>(types, patterns, lowerWidening);
  addPattern<ThreadIdOp>(types, patterns, [](Emitter &b, auto, auto) {
    return intrinsic(b, "read.ptx.sreg.tid.x", b.getI32Type());
  });
  addPattern<BlockIdOp>(types, patterns, [](Emitter &b, auto, auto) {
    return intrinsic(b, "read.ptx.sreg.ctaid.x", b.getI32Type());
  });
  addPattern<BarrierOp>(types, patterns, [](Emitter &b, auto, auto) {
    return intrinsic(b, "barrier.cta.sync.aligned.all", {}, word(b, 0));
  });
  addPattern<ClusterArriveOp>(types, patterns, [](Emitter &b, ClusterArriveOp op, auto) {
    return intrinsic(b,
                     op.getRelaxed() ? "barrier.cluster.arrive.relaxed" : "barrier.cluster.arrive");
  });
  addPattern<ClusterWaitOp>(
      types, patterns, [](Emitter &b, auto, auto) { return intrinsic(b, "barrier.cluster.wait"); });
  addPattern<ShuffleOp>(types, patterns, [](Emitter &b, ShuffleOp op, auto to) {
    return intrinsic(b, "shfl.sync.bfly.i32", b.getI32Type(),
                     {word(b, -1), to.getValue(), word(b, op.getLanes()), word(b, kWarpSize - 1)});
  });
  addPattern<ShuffleFromOp>(types, patterns, [](Emitter &b, auto, auto to) {
    return intrinsic(b, "shfl.sync.idx.i32", b.getI32Type(),
                     {word(b, -1), to.getValue(), to.getLane(), word(b, kWarpSize - 1)});
  });
  // The instruction's first operand goes to the upper byte.
  addPattern<EncodePairOp>(types, patterns, [](Emitter &b, EncodePairOp op, auto to) {
    return convertPair(b, op.getType(), {to.getHigh(), to.getLow()},
                       "cvt.rn.satfinite." + pairOf(op.getFormat()) + ".f32 $0, $1, $2;", "=h,f,f");
  });
  addPattern<DecodePairOp>(types, patterns, [](Emitter &b, DecodePairOp op, auto to) {
    return convertPair(b, op.getType(), to.getBytes(),
                       "cvt.rn.f16x2." + pairOf(op.getFormat()) + " $0, $1;", "=r,h");
  });
  addPattern<AddPairOp>(types, patterns, [](Emitter &b, AddPairOp op, auto to) {
    const Value ones = word(b, op.getFormat().isBF16() ? 0x3f803f80 : 0x3c003c00);
    return multiplyAddPair(b, op.getFormat(), {to.getLhs(), ones, to.getRhs()});
  });
  addPattern<MultiplyPairOp>(types, patterns, [](Emitter &b, MultiplyPairOp op, auto to) {
    const Value negativeZeros = word(b, int32_t(0x80008000));
    return multiplyAddPair(b, op.getFormat(), {to.getLhs(), to.getRhs(), negativeZeros});
  });
  addPattern<JoinPairOp>(types, patterns, lowerJoin);
  addPattern<MatchOp>(types, patterns, lowerMatch);
  addPattern<ApproxOp>(types, patterns, [](Emitter &b, ApproxOp op, auto to) {
    return intrinsic(b, intrinsicOf(op.getFunction()), b.getF32Type(), to.getOperand());
  });
}

struct ConvertToNvvm : impl::ConvertToNvvmBase<ConvertToNvvm> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto top = Emitter::atBlockBegin(module.getLoc(), module.getBody());
    llvm::for_each(gpu::collect<arith::SelectOp>(module), useSaturatingConversion);
    llvm::for_each(gpu::collect<arith::TruncFOp>(module), roundInPlace);
    for (AtomicOp op : gpu::collect<AtomicOp>(module))
      if (op.getCombine() == expr::Combine::add && countOf(op.getValue().getType()) > 1)
        module->setAttr(kPtxVersionAttr, top.getI32IntegerAttr(81));
    for (auto kernel : module.getOps<func::FuncOp>())
      if (kernel.getNumArguments() > runtime::Launch::kMostArgumentsOfOldPtx)
        module->setAttr(kPtxVersionAttr, top.getI32IntegerAttr(81));
    for (GroupMmaOp op : gpu::collect<GroupMmaOp>(module))
      if (op.getLeftUnsigned() != op.getRightUnsigned())
        module->setAttr(kPtxVersionAttr, top.getI32IntegerAttr(84));
    llvm::StringMap<LLVM::LLVMFuncOp> declared;
    for (auto op : gpu::collect<arith::ArithFastMathInterface>(module)) {
      // What the flags allowed has been done. LLVM must not decide it again, kernel by kernel.
      op->setAttr(op.getFastMathAttrName(), arith::FastMathFlagsAttr::get(&getContext(), {}));
      if (libraryNameOf(op).empty())
        continue;
      Type type = op->getResult(0).getType();
      std::string name = "__nv_" + libraryNameOf(op).str() + (type.isF32() ? "f" : "");
      LLVM::LLVMFuncOp &callee = declared[name];
      if (!callee)
        callee = LLVM::LLVMFuncOp::create(
            top, name, LLVM::LLVMFunctionType::get(type, llvm::to_vector(op->getOperandTypes())));
      Emitter b(op.getLoc(), op);
      op->replaceAllUsesWith(LLVM::CallOp::create(b, callee, op->getOperands()));
      op->erase();
    }
    const bool hasTiles = !gpu::collect<MbarrierInitOp>(module).empty();
    llvm::for_each(module.getOps<func::FuncOp>(), gpu::passTileMaps);
    LLVM::GlobalOp::create(top, LLVM::LLVMArrayType::get(top.getI8Type(), 0), /*isConstant=*/false,
                           LLVM::Linkage::External, kSharedMemory, Attribute(),
                           hasTiles ? kPanelAlignment : kMaxAccessBytes, gpu::kSharedAddressSpace);

    auto addressSpace = [](Space space) {
      return space == Space::shared ? gpu::kSharedAddressSpace : gpu::kGlobalAddressSpace;
    };
    // The assembler saves registers by putting each load off until just before its use, unless it
    // is told how many blocks to make room for. Being told 1, it takes all that it can use.
    DenseSet<StringAttr> hungry;
    // Warps that pass registers to each other count on that too.
    module.walk([&](Operation *op) {
      if (isa<MmaOp, LoadChunkOp, SetRegistersOp>(op))
        hungry.insert(op->getParentOfType<func::FuncOp>().getNameAttr());
    });
    if (failed(convertToLlvm(module, addressSpace, addPatterns)))
      return signalPassFailure();
    for (auto function : module.getOps<LLVM::LLVMFuncOp>())
      if (auto launch = function->getAttrOfType<LaunchAttr>(kLaunchAttr))
        markKernel(function, launch,
                   launch.getResident() > 1 || hungry.contains(function.getNameAttr()));
  }

  static void markKernel(LLVM::LLVMFuncOp function, LaunchAttr launch, bool statesResident) {
    Builder b(function);
    gpu::markTileMaps(function);
    function.setCConv(LLVM::CConv::PTX_Kernel);
    SmallVector<Attribute> bounds = {
        b.getStrArrayAttr({"nvvm.reqntid", std::to_string(launch.getThreads())})};
    if (statesResident)
      bounds.push_back(b.getStrArrayAttr({"nvvm.minctasm", std::to_string(launch.getResident())}));
    function.setPassthroughAttr(b.getArrayAttr(bounds));
  }
};

} // namespace
} // namespace solder
