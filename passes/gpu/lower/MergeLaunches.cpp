#include "passes/Passes.h"
#include "passes/gpu/lower/Reductions.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;
using namespace solder::kernel;

namespace solder {
#define GEN_PASS_DEF_MERGELAUNCHES
#include "passes/Passes.h.inc"
namespace {

/// Past this many threads on each multiprocessor a launch is a small part of a kernel's time, and
/// running with another kernel's registers could cost more.
constexpr int64_t kSmallThreads = 8 << 10;
constexpr int64_t kSmallSharedBytes = 16 << 10;
constexpr size_t kMostArguments = 256, kLookBack = 8;
/// The driver's compile time grows faster than a function's length.
constexpr int kMostInstructions = 3000;

using Memory = std::pair<ArgumentKind, int64_t>;

ArgumentAttr roleOf(func::FuncOp kernel, BlockArgument argument) {
  return kernel.getArgAttrOfType<ArgumentAttr>(argument.getArgNumber(), kArgumentAttr);
}

LaunchAttr launchOf(func::FuncOp kernel) { return kernel->getAttrOfType<LaunchAttr>(kLaunchAttr); }

int64_t sharedBytesOf(func::FuncOp kernel) {
  auto bytes = kernel->getAttrOfType<IntegerAttr>(kSharedBytesAttr);
  return bytes ? bytes.getInt() : 0;
}

/// Kernels that are to be one launch.
struct Bundle {
  SmallVector<func::FuncOp> kernels;
  DenseSet<Memory> touched, written;
  /// What it writes a piece of, which no other kernel writes. These don't count as touched.
  DenseSet<Memory> filled;
  size_t arguments = 0;
  int instructions = 0;
  bool isOpen = false;

  bool dependsOn(const Bundle &other) const {
    return changesWhatIsTouchedBy(other) || other.changesWhatIsTouchedBy(*this);
  }
  bool changesWhatIsTouchedBy(const Bundle &other) const {
    return llvm::any_of(llvm::concat<const Memory>(written, filled),
                        [&](Memory x) { return other.touched.contains(x); });
  }

  bool admits(const Bundle &guest) const {
    LaunchAttr a = launchOf(kernels.front()), b = launchOf(guest.kernels.front());
    return isOpen && guest.isOpen && a.getThreads() == b.getThreads() &&
           a.getResident() == b.getResident() &&
           instructions + guest.instructions <= kMostInstructions &&
           arguments + guest.arguments <= kMostArguments;
  }
};

/// The host's argument for one of a guest's. Each kernel keeps its own workspaces.
Value adopt(func::FuncOp host, func::FuncOp guest, BlockArgument argument) {
  ArgumentAttr role = roleOf(guest, argument);
  if (role.getKind() != ArgumentKind::workspace && role.getKind() != ArgumentKind::zeroed_workspace)
    for (BlockArgument known : host.getArguments())
      if (roleOf(host, known) == role)
        return known;
  auto added = cast<BlockArgument>(insertArgument(host, role, argument.getType()));
  host.setArgAttrs(added.getArgNumber(), guest.getArgAttrDict(argument.getArgNumber()));
  return added;
}

Value sizeIn(func::FuncOp host, Emitter &b, const Formula &size) {
  if (size.isConstant())
    return Scalar::integer(b, b.getI32Type(), size.constantTerm());
  auto role = b.getAttr<ArgumentAttr>(ArgumentKind::size, size);
  return Scalar(b, insertArgument(host, role, b.getI64Type())).to(b.getI32Type());
}

void merge(ArrayRef<func::FuncOp> kernels) {
  func::FuncOp first = kernels.front();
  Emitter b(first.getLoc(), first);
  auto host = func::FuncOp::create(b, first.getName(), b.getFunctionType({}, {}));
  host->setDiscardableAttrs(first->getDiscardableAttrDictionary());
  b.setInsertionPointToStart(host.addEntryBlock());
  Scalar block(b, BlockIdOp::create(b), /*isUnsigned=*/true);

  Formula blocks;
  int64_t sharedBytes = 0;
  SmallVector<int> fusions;
  for (func::FuncOp kernel : kernels) {
    for (BlockArgument argument : kernel.getArguments())
      argument.replaceAllUsesWith(adopt(host, kernel, argument));
    for (auto alloc : gpu::collect<AllocOp>(kernel))
      alloc->moveBefore(&host.front(), host.front().begin());
    Formula count = launchOf(kernel).getBlocks();
    Scalar own = block - block.with(sizeIn(host, b, blocks));
    for (auto id : gpu::collect<BlockIdOp>(kernel)) {
      id.replaceAllUsesWith(Value(own));
      id.erase();
    }
    Block *branch = scf::IfOp::create(b, own < block.with(sizeIn(host, b, count))).thenBlock();
    kernel.front().getTerminator()->erase();
    branch->getOperations().splice(branch->begin(), kernel.front().getOperations());
    blocks = blocks + count;
    sharedBytes = std::max(sharedBytes, sharedBytesOf(kernel));
    if (auto own = kernel->getAttrOfType<DenseI32ArrayAttr>(kFusionsAttr))
      llvm::append_range(fusions, own.asArrayRef());
    if (auto mechanisms = kernel->getAttrOfType<ArrayAttr>(kMechanismsAttr))
      for (StringRef mechanism : mechanisms.getAsValueRange<StringAttr>())
        noteMechanism(host, mechanism);
  }
  func::ReturnOp::create(b);
  LaunchAttr launch = launchOf(first);
  host->setAttr(kLaunchAttr,
                b.getAttr<LaunchAttr>(blocks, launch.getThreads(), 1, launch.getResident()));
  host->setAttr(kSharedBytesAttr, b.getI64IntegerAttr(sharedBytes));
  host->setAttr(kFusionsAttr, b.getDenseI32ArrayAttr(fusions));
  noteMechanism(host, "independent kernels in one launch");
  for (func::FuncOp kernel : kernels)
    kernel.erase();
}

struct MergeLaunches : impl::MergeLaunchesBase<MergeLaunches> {
  void runOnOperation() override {
    aliases.clear();
    inPieces.clear();
    for (auto buffer : getOperation().getOps<expr::BufferOp>()) {
      if (buffer.getAliases())
        aliases[buffer.getIndex()] = *buffer.getAliases();
      else if (buffer.getInPieces())
        inPieces.insert({buffer.getRole() == expr::Role::output ? ArgumentKind::output
                                                                : ArgumentKind::temporary,
                         buffer.getIndex()});
    }

    std::vector<Bundle> bundles;
    for (auto kernel : getOperation().getOps<func::FuncOp>()) {
      Bundle guest = bundleOf(kernel);
      Bundle *host = nullptr;
      for (Bundle &earlier : llvm::reverse(MutableArrayRef(bundles).take_back(kLookBack))) {
        if (guest.dependsOn(earlier))
          break;
        host = earlier.admits(guest) ? &earlier : host;
      }
      if (!host) {
        bundles.push_back(std::move(guest));
        continue;
      }
      host->kernels.push_back(kernel);
      host->touched.insert_range(guest.touched);
      host->written.insert_range(guest.written);
      host->filled.insert_range(guest.filled);
      host->arguments += guest.arguments;
      host->instructions += guest.instructions;
    }
    for (const Bundle &bundle : bundles)
      if (bundle.kernels.size() > 1)
        merge(bundle.kernels);
  }

  Bundle bundleOf(func::FuncOp kernel) {
    // Two more arguments may be needed, for the range of its blocks.
    Bundle bundle{.kernels = {kernel}, .arguments = kernel.getNumArguments() + 2};
    for (BlockArgument argument : kernel.getArguments()) {
      ArgumentAttr role = roleOf(kernel, argument);
      Memory memory(role.getKind(), role.getValue().constantTerm());
      if (role.getKind() > ArgumentKind::temporary)
        continue;
      SmallVector<Memory> all = {memory};
      if (role.getKind() == ArgumentKind::output)
        for (int input : aliases.lookup(memory.second))
          all.emplace_back(ArgumentKind::input, input);
      bool isWritten =
          !llvm::all_of(argument.getUsers(), llvm::IsaPred<LoadOp, PrefetchOp, AsyncCopyOp>);
      if (isWritten && inPieces.contains(memory)) {
        bundle.filled.insert_range(all);
        continue;
      }
      bundle.touched.insert_range(all);
      if (isWritten)
        bundle.written.insert_range(all);
    }
    kernel.walk([&](Operation *op) { bundle.instructions += codeSizeOf(*op); });
    LaunchAttr launch = launchOf(kernel);
    bundle.isOpen =
        launch.getCluster() == 1 && !kernel->hasAttr(kCooperativeAttr) &&
        sharedBytesOf(kernel) <= kSmallSharedBytes &&
        Sizes(getOperation()).hint(launch.getBlocks()) <=
            kSmallThreads * targetOf(getOperation()).multiprocessors / launch.getThreads();
    return bundle;
  }

  /// The inputs that share each output's memory.
  DenseMap<int64_t, ArrayRef<int>> aliases;
  DenseSet<Memory> inPieces;
};

} // namespace
} // namespace solder
