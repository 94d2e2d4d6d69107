#pragma once

#include "dialects/kernel/KernelOps.h"
#include "runtime/Target.h"

namespace solder::gpu {

/// What a GPU allows a fusion with walkers, each of which is one block. A thread keeps a sum for
/// each of its columns, and that and the row's own values cost it about ten registers. Where
/// those run out, the sums go to shared memory.
class ColumnSums {
public:
  static constexpr int64_t kMinColumns = 256, kMaxColumns = 16384;

  explicit ColumnSums(int64_t columns) : columns(columns) {}

  static int bytesPerColumnIn(expr::FusionOp fusion) {
    int bytes = 0;
    for (auto sum : fusion.getOps<expr::AccumulateOp>())
      bytes += expr::bytesOf(sum.getValue().getType());
    return bytes;
  }

  bool fitsRegisters(int bytesPerColumn) const {
    constexpr int64_t kMostBytes = 64 << 10;
    return !isWide() && columns * bytesPerColumn <= kMostBytes;
  }
  bool hasRoomFor(int bytesPerColumn, const runtime::Target &target) const {
    constexpr int64_t kOtherBytes = 8 << 10;
    int64_t room = target.sharedBytesPerMultiprocessor / walkersPerMultiprocessor() - kOtherBytes;
    return columns >= kMinColumns && columns <= kMaxColumns &&
           (fitsRegisters(bytesPerColumn) || columns * bytesPerColumn <= room);
  }
  int blockThreads() const {
    return int(llvm::alignTo(llvm::divideCeil(columns, columnsPerThread()), kernel::kWarpSize));
  }
  /// The threads that a multiprocessor holds.
  int residentThreads() const { return isShort() ? 768 : 512; }
  /// As many as keep a multiprocessor busy.
  int walkersPerMultiprocessor() const {
    constexpr int64_t kMost = 16;
    int64_t residentColumns = int64_t(residentThreads()) * columnsPerThread();
    return int(std::min(residentColumns / int64_t(llvm::alignTo(columns, kMinColumns)), kMost));
  }

private:
  bool isShort() const { return columns <= 3072; }
  bool isWide() const { return columns > kMaxColumns / 2; }
  int columnsPerThread() const { return isShort() ? 8 : isWide() ? 32 : 16; }

  int64_t columns;
};

} // namespace solder::gpu
