#include "passes/emit/Accesses.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace solder {
namespace {

/// The vector of `values`, which is the very one that they came from if they are all of it.
Value gather(Emitter &b, ArrayRef<Value> values) {
  if (values.size() == 1)
    return values.front();
  auto type = VectorType::get(int64_t(values.size()), values.front().getType());
  auto first = values.front().getDefiningOp<vector::ExtractOp>();
  bool isWhole = first && first.getSource().getType() == type &&
                 llvm::all_of(llvm::enumerate(values), [&](auto entry) {
                   auto element = entry.value().template getDefiningOp<vector::ExtractOp>();
                   return element && element.getSource() == first.getSource() &&
                          element.getStaticPosition()[0] == int64_t(entry.index());
                 });
  return isWhole ? Value(first.getSource()) : vector::FromElementsOp::create(b, type, values);
}

} // namespace

int alignmentOf(const Formula &address, int elementBytes, int bufferAlignment) {
  int64_t elements = std::gcd(address.knownDivisor(), kernel::kMaxAccessBytes);
  return std::max(elementBytes, int(std::gcd(elements * elementBytes, bufferAlignment)));
}

Value allocate(Emitter &b, Type element, kernel::Space space, const Formula &count) {
  OpBuilder::InsertionGuard guard(b);
  Block &entry = b.getBlock()->getParent()->getParentOfType<func::FuncOp>().front();
  b.setInsertionPoint(&entry, llvm::find_if_not(entry, llvm::IsaPred<kernel::AllocOp>));
  return kernel::AllocOp::create(b, b.getType<kernel::BufferType>(element, space), count, nullptr);
}

void Accesses::add(const Memory &memory, const Formula &address, Value mask,
                   const Element &element) {
  Formula base = address - address.constantTerm();
  auto *family = llvm::find_if(families, [&](const Family &x) {
    return x.memory.buffer == memory.buffer && x.mask == mask && x.base == base;
  });
  if (family == families.end())
    family = &families.emplace_back(Family{memory, base, mask, {}});
  family->elements.emplace(address.constantTerm(), element);
}

void Accesses::load(const Memory &memory, const Formula &address, Value mask, Value &result,
                    Value needed) {
  add(memory, address, mask, {{}, needed, &result});
}

void Accesses::store(const Memory &memory, const Formula &address, Value mask, Value value) {
  add(memory, address, mask, {value, {}, nullptr});
}

std::pair<int64_t, int64_t> Accesses::nextRun(const Family &family, int64_t low, int64_t high,
                                              bool allowHoles) {
  int bytes = expr::bytesOf(kernel::elementOf(family.memory.buffer));
  int64_t first = family.elements.begin()->first;
  for (int64_t count = alignmentOf(family.base, bytes, family.memory.alignment) / bytes; count > 1;
       count /= 2) {
    int64_t start = first & -count;
    auto end = family.elements.lower_bound(start + count);
    // A load may pass over elements that lie between wanted ones, if half of it wouldn't do.
    if (allowHoles
            ? start >= low && start + count - 1 <= high && first < start + count / 2 &&
                  std::prev(end)->first >= start + count / 2
            : llvm::equal(llvm::make_first_range(llvm::make_range(family.elements.begin(), end)),
                          llvm::seq(start, start + count)))
      return {start, count};
  }
  return {first, 1};
}

void Accesses::emitLoads() {
  for (Family &family : families) {
    Type element = kernel::elementOf(family.memory.buffer);
    int64_t low = family.elements.begin()->first, high = family.elements.rbegin()->first;
    bool isFirst = true;
    while (!family.elements.empty()) {
      auto [start, count] = nextRun(family, low, high, /*allowHoles=*/true);
      auto run =
          llvm::make_range(family.elements.begin(), family.elements.lower_bound(start + count));
      Value needed;
      if (llvm::all_of(run, [](auto &x) { return bool(x.second.needed); }))
        for (auto &[offset, x] : run)
          needed = needed ? Scalar(b, needed) | Scalar(b, x.needed) : x.needed;
      // Neighbouring runs of one thread share cache lines.
      bool isAlone = std::exchange(isFirst, false) && run.end() == family.elements.end();
      Value mask = both(b, family.mask, needed);
      Value loaded =
          kernel::LoadOp::create(b, count == 1 ? element : VectorType::get(count, element),
                                 family.memory.buffer, index.emit(family.base), start, mask,
                                 family.memory.isReadonly, family.memory.isStreaming && isAlone);
      // Those that want one element get one value, so that what they address with it can merge.
      SmallVector<Value> lanes(count, count == 1 ? loaded : Value());
      for (auto &[offset, x] : run) {
        Value &lane = lanes[offset - start];
        *x.result = lane = lane ? lane : vector::ExtractOp::create(b, loaded, offset - start);
      }
      family.elements.erase(run.begin(), run.end());
    }
  }
  families.clear();
}

void Accesses::forEachStore(bool areWide, function_ref<void(const Family &, Value, int64_t)> emit) {
  for (Family &family : families) {
    while (!family.elements.empty()) {
      auto [start, count] = areWide ? nextRun(family, 0, 0, /*allowHoles=*/false)
                                    : std::pair(family.elements.begin()->first, int64_t(1));
      SmallVector<Value> values;
      while (int64_t(values.size()) < count)
        values.push_back(family.elements.extract(family.elements.begin()).mapped().value);
      emit(family, gather(b, values), start);
    }
  }
  families.clear();
}

void Accesses::emitStores() {
  forEachStore(/*areWide=*/true, [&](const Family &family, Value data, int64_t start) {
    kernel::StoreOp::create(b, data, family.memory.buffer, index.emit(family.base), start,
                            family.mask);
  });
}

void Accesses::emitAtomics(expr::Combine combine, bool areWide) {
  forEachStore(areWide, [&](const Family &family, Value data, int64_t start) {
    kernel::AtomicOp::create(b, combine, data, family.memory.buffer, index.emit(family.base), start,
                             family.mask);
  });
}

} // namespace solder
