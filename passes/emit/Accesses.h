#pragma once

#include "passes/emit/KernelBuilder.h"

#include <map>

namespace solder {

/// Collects one thread's single-element loads or stores, and emits them as the widest aligned
/// vectors that they add up to.
class Accesses {
public:
  /// A buffer, and the bytes that its start is aligned to.
  struct Memory {
    mlir::Value buffer;
    int alignment = kernel::kMaxAccessBytes;
    bool isReadonly = false, isStreaming = false;
  };

  Accesses(Emitter &b, FormulaEmitter &index) : b(b), index(index) {}

  /// `result` is set by `emitLoads`. If `mask` is false the address may be invalid; if `needed` is,
  /// the address is valid but the value unused. Either may be null.
  void load(const Memory &memory, const Formula &address, mlir::Value mask, mlir::Value &result,
            mlir::Value needed = {});
  void store(const Memory &memory, const Formula &address, mlir::Value mask, mlir::Value value);
  void emitLoads();
  void emitStores();
  /// Emits the stores as atomic updates instead. Unless `areWide`, each is of one element.
  void emitAtomics(expr::Combine combine, bool areWide);

private:
  struct Element {
    mlir::Value value, needed;
    mlir::Value *result;
  };
  /// Accesses under one mask whose addresses differ by constants.
  struct Family {
    Memory memory;
    Formula base;
    mlir::Value mask;
    std::multimap<int64_t, Element> elements;
  };
  void add(const Memory &memory, const Formula &address, mlir::Value mask, const Element &element);
  /// The next run, as its first offset and its length, that covers the family's lowest offset.
  static std::pair<int64_t, int64_t> nextRun(const Family &family, int64_t low, int64_t high,
                                             bool allowHoles);

  /// Calls `emit` with each run's family, data and first offset.
  void forEachStore(bool areWide,
                    llvm::function_ref<void(const Family &, mlir::Value, int64_t)> emit);

  Emitter &b;
  FormulaEmitter &index;
  llvm::SmallVector<Family> families;
};

/// The alignment in bytes that the element at `address` is known to have, at most 16.
int alignmentOf(const Formula &address, int elementBytes, int bufferAlignment);
/// Allocates `count` elements at the start of the kernel around the insertion point.
mlir::Value allocate(Emitter &b, mlir::Type element, kernel::Space space, const Formula &count);

} // namespace solder
