#include "passes/gpu/map/Schedule.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::gpu {
namespace {

/// A transposed axis of at most this length is unrolled into each chunk.
constexpr int64_t kShortAxis = 8;

/// The two sides of a transpose, of which a symbolic one counts as long.
struct Plane {
  Plane(const Traits &traits, const Digit &axis)
      : inner(lengthOf(traits.digitsOf(FusionOp::kRow).front())), outer(lengthOf(axis)) {}
  static int64_t lengthOf(const Digit &axis) { return axis.extent.asConstant().value_or(1 << 20); }
  int64_t inner, outer;
};

/// Only a transpose with two long axes is worth a shared tile.
bool isWorthATile(const Traits &traits, const Digit &axis) {
  constexpr int64_t kTileSide = 32, kSmallPlaneBytes = 8 << 10;
  auto [inner, outer] = Plane(traits, axis);
  if (outer <= kShortAxis || inner <= kShortAxis)
    return false;
  // A small plane stays in the cache, and an awkward one would fill tiles poorly.
  bool isSmall = axis.weight == inner && inner * outer * traits.guide->bytes <= kSmallPlaneBytes;
  return !isSmall || (outer >= kTileSide && outer % 2 == 0);
}

TransposeSchedule proposeTile(const Problem &problem, const Digit &axis, int width) {
  const Traits &traits = *problem.traits;
  // Reads gain more from long lines than writes do.
  int64_t length = problem.sizes.hint(axis.extent);
  int lines = length % 128 == 0 || (width == 1 && traits.vector >= 8 && length >= 1024) ? 2 : 1;
  // Other inputs wait in registers while the tile fills, and without vectors take many of them.
  bool isCrowded = width == 1 && llvm::any_of(traits.accesses, [&](const Access &access) {
                     return access.isHeavy && !access.isWrite && !traits.isTransposed(access, axis);
                   });
  int unroll = isCrowded ? 1 : std::clamp(2 / lines * traits.vector / width, 1, 4);
  return {.width = width, .unroll = unroll, .lines = lines};
}

/// Lets a chunk span the short side of a transpose, if it has one.
void spanShortSide(MapSchedule &schedule, const Traits &traits, const Digit &axis) {
  auto [inner, outer] = Plane(traits, axis);
  if (outer <= kShortAxis) {
    // Planes of odd length would leave a chunk that spans them no vectors.
    if (axis.weight.knownDivisor() % 2 != 0 &&
        traits.isVector(*traits.guide, FusionOp::kRow, traits.vector))
      schedule.width = traits.vector;
    else
      schedule.layers = int(outer);
  } else if (inner <= kShortAxis && traits.guide->bytes >= 4) {
    // Wide elements are loaded well enough one by one, and a warp's stores then have no gaps.
    schedule.width = traits.vector;
  } else if (inner <= kShortAxis) {
    schedule.width = int(std::lcm<int64_t>(inner, traits.vector));
  }
}

/// How many writes take turns in the guide's buffer, and together fill it; else 0.
int interleavedWrites(const Traits &traits) {
  auto writes = llvm::count_if(traits.accesses, [&](const Access &access) {
    return access.isWrite && access.buffer == traits.guide->buffer;
  });
  return traits.guide && traits.strideOf(*traits.guide, FusionOp::kRow) == writes ? int(writes) : 0;
}

/// Enough chunks of `points` for a thread to have 32 bytes in flight.
int unrollFor(const Problem &problem, int64_t points) {
  // Heavy reads of one buffer mostly hit the same lines, as in a stencil, unless there is room for
  // them between one point and the next.
  llvm::SmallDenseMap<Operation *, int> bytes;
  int reads = 0;
  for (const Access &access : problem.traits->accesses) {
    if (access.isHeavy && !access.isWrite) {
      int64_t room = std::abs(problem.traits->strideOf(access, FusionOp::kRow)) * access.bytes;
      int &known = bytes[access.buffer];
      known = known + access.bytes <= room ? known + access.bytes : std::max(known, access.bytes);
      ++reads;
    }
  }
  int64_t inFlight = points * std::max(2, llvm::sum_of(llvm::make_second_range(bytes)));
  int unroll =
      std::min(bytes.size() < size_t(reads) ? 4 : 8, ceilPow2(divideCeilSigned(32, inFlight)));
  // All of a batch's loads wait in registers together.
  constexpr int64_t kMostLoads = 128;
  if (points * reads * unroll > kMostLoads)
    unroll = floorPow2(kMostLoads / (points * reads));
  int64_t oneWave = points * problem.target.multiprocessors * kResidentThreads;
  return unroll > 1 && problem.sizes.isSmall(problem.traits->rows, oneWave) ? 1 : unroll;
}

} // namespace

std::variant<MapSchedule, TransposeSchedule> proposeMap(const Problem &problem) {
  const Traits &traits = *problem.traits;
  MapSchedule schedule{.width = traits.regularLanes(FusionOp::kRow)};
  // Narrow stores are only coalesced if neighbouring lanes make them.
  while (schedule.width > 1 && traits.guide &&
         !traits.isVector(*traits.guide, FusionOp::kRow, schedule.width))
    schedule.width /= 2;
  if (int pieces = interleavedWrites(traits); pieces > 1)
    schedule.width =
        std::min(traits.regularLanes(FusionOp::kRow),
                 std::min(traits.vector / std::gcd(traits.vector, pieces), floorPow2(32 / pieces)));

  if (std::optional<Digit> transposed = traits.transposedAxis()) {
    if (isWorthATile(traits, *transposed))
      return proposeTile(problem, *transposed, schedule.width);
    spanShortSide(schedule, traits, *transposed);
  } else if (std::optional<Digit> pieces = traits.shortAxis()) {
    if (pieces->weight.exactDiv(schedule.width * 4))
      schedule.layers = int(pieces->extent.constantTerm());
  } else if (traits.scatterAxis()) {
    // More would merge longer runs, but leave room for too few threads.
    schedule.layers = 4;
  } else if (std::optional<Digit> shared = traits.layerAxis();
             shared && shared->weight.exactDiv(traits.stencilAxis() ? 1 : schedule.width)) {
    schedule.layers = int(std::gcd(shared->extent.knownDivisor(), 2));
  }
  schedule.unroll = unrollFor(problem, int64_t(schedule.width) * schedule.layers);
  // Threads with many registers pack better in small blocks.
  constexpr int kManyInstructions = 400;
  if (schedule.layers > 1 && schedule.width * schedule.layers * traits.cost >= kManyInstructions)
    schedule.blockThreads = 128;
  return schedule;
}

SmallVector<MapSchedule> variationsOf(const MapSchedule &chosen) {
  SmallVector<MapSchedule> others;
  for (int threads : {chosen.blockThreads * 2, chosen.blockThreads / 2})
    if (threads >= kWarpSize && threads <= kMaxBlockThreads)
      others.emplace_back(chosen).blockThreads = threads;
  for (int unroll : {chosen.unroll * 2, chosen.unroll / 2})
    others.emplace_back(chosen).unroll = std::max(unroll, 1);
  return others;
}

SmallVector<TransposeSchedule> variationsOf(const TransposeSchedule &chosen) {
  SmallVector<TransposeSchedule> others;
  for (int unroll : {chosen.unroll * 2, chosen.unroll / 2})
    others.emplace_back(chosen).unroll = std::max(unroll, 1);
  return others;
}

} // namespace solder::gpu
