// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

#include "dialects/expr/ExprOps.h"
#include "passes/Passes.h"
#include "passes/emit/Scalar.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_EXPANDPHILOX
#include "passes/Passes.h.inc"
namespace {

struct Halves {
  explicit Halves(const Scalar &x)
      : low(x.to(x.builder().getI32Type(), true)),
        high(apply<arith::ShRUIOp>(x, x.like(32)).to(low.type(), true)) {}
  Scalar low, high;
};

Scalar widened(const Scalar &word) { return word.to(word.builder().getI64Type(), true); }

std::array<Scalar, 4> philox(Halves key, const Halves &counter, const Halves &stream) {
  constexpr int kRounds = 10;
  constexpr uint32_t kMultipliers[] = {0xd2511f53, 0xcd9e8d57}, kBumps[] = {0x9e3779b9, 0xbb67ae85};
  auto times = [](const Scalar &word, uint32_t factor) {
    const Scalar wide = widened(word);
    return Halves(wide * wide.like(factor));
  };
  std::array words = {counter.low, counter.high, stream.low, stream.high};
  for (int round = 0; round < kRounds; ++round) {
    const Halves first = times(words[0], kMultipliers[0]), third = times(words[2], kMultipliers[1]);
    words[0] = words[1] ^ key.low;
    words[2] = words[3] ^ key.high;
    words = {words[0] ^ third.high, third.low, words[2] ^ first.high, first.low};
    key.low = key.low + key.low.like(kBumps[0]);
    key.high = key.high + key.high.like(kBumps[1]);
  }
  return words;
}

/// Neighbours have the same counter. A GPU thread that holds them all computes the rounds once.
struct ExpandPhilox : impl::ExpandPhiloxBase<ExpandPhilox> {
  void runOnOperation() override {
    for (auto fusion : getOperation().getOps<expr::FusionOp>()) {
      Emitter b(fusion.getLoc(), fusion);
      DenseMap<std::tuple<Value, Value, Value>, std::array<Scalar, 4>> known;
      for (auto op : llvm::make_early_inc_range(fusion.getOps<expr::PhiloxOp>())) {
        b.setInsertionPoint(op);
        b.setLoc(op.getLoc());
        auto [entry, isNew] = known.try_emplace({op.getKey(), op.getCounter(), op.getStream()});
        if (isNew) {
          const Halves key({b, op.getKey()}), counter({b, op.getCounter()}),
              stream({b, op.getStream()});
          entry->second = philox(key, counter, stream);
        }
        const Scalar wanted = Scalar(b, op.getWord()).to(b.getI32Type());
        Scalar result = entry->second[0];
        for (int word = 1; word < 4; ++word)
          result = select(wanted == wanted.like(word), entry->second[word], result);
        op.replaceAllUsesWith(Value(result));
        op.erase();
      }
    }
  }
};

} // namespace
} // namespace solder
