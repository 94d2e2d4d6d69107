#include "passes/gpu/lower/PtxMemory.h"

#include "dialects/kernel/KernelOps.h"
#include "passes/gpu/Lanes.h"
#include "passes/gpu/lower/Statement.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;
using namespace solder::kernel;
using llvm::formatv;

namespace solder::gpu {
namespace {

/// How a scalar or a vector travels in registers.
struct Words {
  Words(Emitter &b, Type data) : b(b), data(data), element(getElementTypeOrSelf(data)) {
    bits = unsigned(std::min(8 * bytesOf(data), std::max<int64_t>(32, 8 * bytesOf(element))));
    count = 8 * bytesOf(data) / bits;
    type = b.getIntegerType(std::max(bits, 16U));
  }

  /// `kind` is the letter of a PTX type.
  std::string suffix(StringRef kind = "b") const {
    return (count > 1 ? ".v" + std::to_string(count) : "") + "." + kind.str() +
           std::to_string(bits);
  }
  std::string list(ArrayRef<std::string> names) const {
    return count > 1 ? "{" + llvm::join(names, ", ") + "}" : names.front();
  }

  SmallVector<Value> pack(Value value) const {
    Value words = LLVM::BitcastOp::create(b, VectorType::get(count, b.getIntegerType(bits)), value);
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
      Value word = LLVM::ExtractElementOp::create(b, words, constant(b, b.getI32Type(), i));
      return bits == 8 ? LLVM::ZExtOp::create(b, type, word) : word;
    });
  }

  /// By shifts, which LLVM merges with a following widening.
  Value unpack(ArrayRef<Value> words) const {
    unsigned width = element.getIntOrFloatBitWidth();
    Value result = LLVM::PoisonOp::create(b, data);
    for (int64_t i = 0; i < countOf(data); ++i) {
      Value x = words[i * width / bits];
      if (int64_t shift = i * width % bits; shift != 0)
        x = LLVM::LShrOp::create(b, x, constant(b, type, shift));
      if (width < type.getWidth())
        x = LLVM::TruncOp::create(b, b.getIntegerType(width), x);
      x = LLVM::BitcastOp::create(b, element, x);
      result = data == element
                   ? x
                   : LLVM::InsertElementOp::create(b, result, x, constant(b, b.getI32Type(), i));
    }
    return result;
  }

  Emitter &b;
  Type data, element;
  unsigned bits;
  int64_t count;
  IntegerType type;
};

std::string spaceName(Value buffer) { return "." + stringifySpace(spaceOf(buffer)).str(); }

std::string addressOf(Statement &ptx, auto op, auto to) {
  return ptx.address(op.getBuffer(), to.getBuffer(), to.getIndex(), op.getOffset());
}

Value load(Emitter &b, LoadOp op, LoadOp::Adaptor to) {
  Statement ptx(b);
  Words words(b, op.getType());
  SmallVector<std::string> names;
  std::string text;
  for (int64_t i = 0; i < words.count; ++i) {
    names.push_back(ptx.result(words.type));
    if (op.getMask())
      text += formatv("mov.b{0} {1}, 0; ", words.type.getWidth(), names.back());
  }
  bool isGlobal = spaceOf(op.getBuffer()) == Space::global;
  text += ptx.guard(to.getMask()) + "ld" + spaceName(op.getBuffer());
  text += isGlobal && op.getReadonly() ? ".nc" : "";
  text += isGlobal && op.getStreaming() && bytesOf(op.getType()) == kMaxAccessBytes
              ? ".L1::no_allocate"
              : "";
  return words.unpack(ptx.emit(text + words.suffix() + " " + words.list(names) + ", [" +
                               addressOf(ptx, op, to) + "];"));
}

/// A store, or an update whose result nobody needs. `instruction` lacks only the count of words.
Value send(Emitter &b, auto op, auto to, const Twine &instruction, StringRef type = "b") {
  Statement ptx(b);
  Words words(b, op.getValue().getType());
  auto names =
      llvm::map_to_vector(words.pack(to.getValue()), [&](Value x) { return ptx.operand(x); });
  std::string guard = ptx.guard(to.getMask());
  ptx.emit(formatv("{0}{1}{2} [{3}], {4};", guard, instruction.str(), words.suffix(type),
                   addressOf(ptx, op, to), words.list(names)));
  return {};
}

Value store(Emitter &b, StoreOp op, StoreOp::Adaptor to) {
  return send(b, op, to, "st" + spaceName(op.getBuffer()));
}

/// What follows `red`, `atom`, `ld` or `st` for an access that orders nothing.
std::string relaxed(Value buffer) {
  return (spaceOf(buffer) == Space::shared ? ".relaxed.cta" : ".relaxed.gpu") + spaceName(buffer);
}

Value atomic(Emitter &b, AtomicOp op, AtomicOp::Adaptor to) {
  const StringRef combine = expr::stringifyCombine(op.getCombine());
  if (op.getCombine() == expr::Combine::set)
    return send(b, op, to, "st" + relaxed(op.getBuffer()));
  const bool isSigned =
      op.getCombine() == expr::Combine::min || op.getCombine() == expr::Combine::max;
  return send(b, op, to, "red" + relaxed(op.getBuffer()) + "." + combine.take_back(3),
              isa<FloatType>(elementOf(op.getBuffer())) ? "f"
              : isSigned                                ? "s"
                                                        : "u");
}

Value draw(Emitter &b, DrawOp op, DrawOp::Adaptor to) {
  Statement ptx(b);
  const std::string old = ptx.result(op.getType()), value = ptx.operand(to.getValue());
  const std::string guard = ptx.guard(to.getMask());
  return ptx.emit(formatv("mov.b{0} {1}, 0; {2}atom{3}.add.u{0} {1}, [{4}], {5};",
                          op.getType().getIntOrFloatBitWidth(), old, guard, relaxed(op.getBuffer()),
                          addressOf(ptx, op, to), value))[0];
}

/// All the words are asked for together, and again until none is stale.
SmallVector<Value> collect(Emitter &b, CollectOp op, CollectOp::Adaptor to) {
  Statement ptx(b);
  auto results =
      llvm::map_to_vector(op.getResultTypes(), [&](Type type) { return ptx.result(type); });
  const std::string epoch = ptx.operand(to.getEpoch()), address = addressOf(ptx, op, to);
  auto [base, offset] = StringRef(address).split('+');
  std::string clear, loads, checks;
  for (auto [i, result] : llvm::enumerate(results)) {
    clear += formatv("mov.b32 {0}, 0; ", result);
    loads += formatv("ld{0}.b64 word{1}, [{2}+{3}]; ", relaxed(op.getBuffer()), i, base,
                     std::stoll(offset.str()) + 8 * i);
    checks += formatv("mov.b64 {{{0}, upper}, word{1}; setp.ne{2}.b32 stale, upper, {3}{4}; ",
                      result, i, i == 0 ? "" : ".or", epoch, i == 0 ? "" : ", stale");
  }
  std::string start = to.getMask() ? "@!" + ptx.operand(to.getMask()) + " bra done; " : "";
  std::string retry;
  if (auto pause = op->getAttrOfType<IntegerAttr>(kPauseAttr)) {
    start += formatv("nanosleep.u32 {0}; ", pause.getInt());
    retry = formatv("@stale nanosleep.u32 {0}; ", pause.getInt() / 4);
  }
  return ptx.emit(
      formatv("{{ .reg .b64 word<{0}>; .reg .b32 upper; .reg .pred stale; {1}{2}again: {3}{4}{5}"
              "@stale bra again; done: }",
              results.size(), clear, start, loads, checks, retry));
}

Value clusterStore(Emitter &b, ClusterStoreOp op, ClusterStoreOp::Adaptor to) {
  Statement ptx(b);
  Words words(b, op.getValue().getType());
  std::string value = ptx.operand(words.pack(to.getValue()).front()),
              rank = ptx.operand(to.getRank());
  std::string guard = ptx.guard(to.getMask()), address = addressOf(ptx, op, to);
  auto [base, offset] = StringRef(address).split('+');
  ptx.emit(formatv("{{ .reg .b32 remote; {0}mapa.shared::cluster.u32 remote, {1}, {2}; "
                   "{0}st.shared::cluster{3} [remote+{4}], {5}; }",
                   guard, base, rank, words.suffix(), offset, value));
  return {};
}

Value asyncCopy(Emitter &b, AsyncCopyOp op, AsyncCopyOp::Adaptor to) {
  Statement ptx(b);
  uint64_t bytes = op.getCount() * bytesOf(elementOf(op.getSource()));
  std::string guard = ptx.guard(to.getMask());
  std::string target =
      ptx.address(op.getTarget(), to.getTarget(), to.getTargetIndex(), op.getTargetOffset());
  std::string source =
      ptx.address(op.getSource(), to.getSource(), to.getSourceIndex(), op.getSourceOffset());
  ptx.emit(formatv("{0}cp.async.{1}.shared.global [{2}], [{3}], {4};", guard,
                   bytes == kMaxAccessBytes ? "cg" : "ca", target, source, bytes));
  return {};
}

Value awaitCopies(Emitter &b, AwaitCopiesOp, AwaitCopiesOp::Adaptor) {
  Statement(b).emit("cp.async.wait_all;");
  return {};
}

Value releaseNext(Emitter &b, ReleaseNextOp, ReleaseNextOp::Adaptor) {
  Statement(b).emit("griddepcontrol.launch_dependents;");
  return {};
}

Value awaitPrevious(Emitter &b, AwaitPreviousOp, AwaitPreviousOp::Adaptor) {
  Statement(b).emit("griddepcontrol.wait;");
  return {};
}

Value prefetch(Emitter &b, PrefetchOp op, PrefetchOp::Adaptor to) {
  Statement ptx(b);
  std::string guard = ptx.guard(to.getMask());
  ptx.emit(guard + "prefetch.global.L2 [" + addressOf(ptx, op, to) + "];");
  return {};
}

Value atomicAdd(Emitter &b, AtomicAddOp op, AtomicAddOp::Adaptor to) {
  Statement ptx(b);
  std::string old = ptx.result(b.getI32Type()), value = ptx.operand(to.getValue());
  return ptx.emit(formatv("atom.acq_rel.gpu.global.add.u32 {0}, [{1}], {2};", old,
                          ptx.address(op.getBuffer(), to.getBuffer(), to.getIndex(), 0), value))[0];
}

Value awaitFlip(Emitter &b, AwaitFlipOp op, AwaitFlipOp::Adaptor to) {
  Statement ptx(b);
  std::string old = ptx.operand(to.getOld());
  ptx.emit(
      formatv("{{ .reg .b32 now; .reg .pred same; again: ld.acquire.gpu.global.b32 now, [{0}]; "
              "xor.b32 now, now, {1}; setp.ge.s32 same, now, 0; @same bra again; }",
              ptx.address(op.getBuffer(), to.getBuffer(), to.getIndex(), 0), old));
  return {};
}

} // namespace

void addMemoryPatterns(const LLVMTypeConverter &types, RewritePatternSet &patterns) {
  addPattern<LoadOp>(types, patterns, load);
  addPattern<StoreOp>(types, patterns, store);
  addPattern<AtomicOp>(types, patterns, atomic);
  addPattern<DrawOp>(types, patterns, draw);
  addPattern<CollectOp>(types, patterns, collect);
  addPattern<ClusterStoreOp>(types, patterns, clusterStore);
  addPattern<AsyncCopyOp>(types, patterns, asyncCopy);
  addPattern<AwaitCopiesOp>(types, patterns, awaitCopies);
  addPattern<ReleaseNextOp>(types, patterns, releaseNext);
  addPattern<AwaitPreviousOp>(types, patterns, awaitPrevious);
  addPattern<PrefetchOp>(types, patterns, prefetch);
  addPattern<AtomicAddOp>(types, patterns, atomicAdd);
  addPattern<AwaitFlipOp>(types, patterns, awaitFlip);
}

} // namespace solder::gpu
