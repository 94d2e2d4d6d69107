#include "passes/Passes.h"
#include "passes/emit/Repeats.h"
#include "passes/gpu/lower/Reductions.h"

#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>

#include <map>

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
using Kernels = DenseMap<Operation *, func::FuncOp>;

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
Value adopt(func::FuncOp host, func::FuncOp guest, unsigned position) {
  ArgumentAttr role = roleOf(guest, position);
  if (role.getKind() != ArgumentKind::workspace && role.getKind() != ArgumentKind::zeroed_workspace)
    for (BlockArgument known : host.getArguments())
      if (roleOf(host, known.getArgNumber()) == role)
        return known;
  auto added = cast<BlockArgument>(insertArgument(host, role, guest.getArgumentTypes()[position]));
  host.setArgAttrs(added.getArgNumber(), guest.getArgAttrDict(position));
  return added;
}

Value sizeIn(func::FuncOp host, Emitter &b, const Formula &size) {
  if (size.isConstant())
    return Scalar::integer(b, b.getI32Type(), size.constantTerm());
  auto role = b.getAttr<ArgumentAttr>(ArgumentKind::size, size);
  return Scalar(b, insertArgument(host, role, b.getI64Type())).to(b.getI32Type());
}

/// A new kernel that runs the code of all the launches.
func::FuncOp merge(ArrayRef<func::FuncOp> launches, const Kernels &kernels) {
  func::FuncOp first = launches.front();
  Emitter b(first.getLoc(), first);
  auto host = func::FuncOp::create(b, first.getName(), b.getFunctionType({}, {}));
  host->setDiscardableAttrs(first->getDiscardableAttrDictionary());
  host->removeAttr(kCodeAttr);
  b.setInsertionPointToStart(host.addEntryBlock());
  Scalar block(b, BlockIdOp::create(b), /*isUnsigned=*/true);

  Formula blocks;
  int64_t sharedBytes = 0;
  for (func::FuncOp launch : launches) {
    func::FuncOp kernel = kernels.at(launch);
    IRMapping copies;
    for (BlockArgument argument : kernel.getArguments())
      copies.map(argument, adopt(host, launch, argument.getArgNumber()));
    Formula count = launchOf(launch).getBlocks();
    Scalar own = block - block.with(sizeIn(host, b, blocks));
    auto branch = scf::IfOp::create(b, own < block.with(sizeIn(host, b, count)));
    OpBuilder inside = branch.getThenBodyBuilder();
    for (Operation &op : kernel.front().without_terminator())
      inside.clone(op, copies);
    for (auto alloc : gpu::collect<AllocOp>(branch))
      alloc->moveBefore(&host.front(), host.front().begin());
    for (auto id : gpu::collect<BlockIdOp>(branch)) {
      id.replaceAllUsesWith(Value(own));
      id.erase();
    }
    blocks = blocks + count;
    sharedBytes = std::max(sharedBytes, sharedBytesOf(launch));
    if (auto mechanisms = launch->getAttrOfType<ArrayAttr>(kMechanismsAttr))
      for (StringRef mechanism : mechanisms.getAsValueRange<StringAttr>())
        noteMechanism(host, mechanism);
  }
  func::ReturnOp::create(b);
  LaunchAttr shape = launchOf(first);
  host->setAttr(kLaunchAttr,
                b.getAttr<LaunchAttr>(blocks, shape.getThreads(), 1, shape.getResident()));
  host->setAttr(kSharedBytesAttr, b.getI64IntegerAttr(sharedBytes));
  noteMechanism(host, "independent kernels in one launch");
  return host;
}

/// Merges launches. Where the same kernels come together again, so does the merged kernel.
class Merger {
public:
  explicit Merger(const Kernels &kernels) : kernels(kernels) {}

  void add(ArrayRef<func::FuncOp> launches) {
    Key key;
    llvm::MapVector<Attribute, size_t> roles;
    SmallVector<int> fusions;
    for (func::FuncOp launch : launches) {
      key.first.push_back(entryOf(launch));
      for (unsigned i = 0; i < launch.getNumArguments(); ++i)
        key.second.push_back(roles.try_emplace(roleOf(launch, i), roles.size()).first->second);
      if (auto own = launch->getAttrOfType<DenseI32ArrayAttr>(kFusionsAttr))
        llvm::append_range(fusions, own.asArrayRef());
    }
    func::FuncOp first = launches.front();
    OpBuilder b(first);
    Merged &known = merged[key];
    func::FuncOp host;
    if (known.host) {
      host = launchAgain(b, known.host, first.getName(), [&](ArgumentAttr role) {
        return cast<ArgumentAttr>(roles.getArrayRef()[known.roles.lookup(role)].first);
      });
    } else {
      host = merge(launches, kernels);
      known = {host, roles};
    }
    host->setAttr(kFusionsAttr, b.getDenseI32ArrayAttr(fusions));
    gone.insert_range(launches);
  }

  /// Erases what has been merged. A kernel's code passes to its first launch that stays.
  void finish(ArrayRef<func::FuncOp> launches) {
    Kernels heirs;
    for (func::FuncOp launch : launches) {
      func::FuncOp kernel = kernels.at(launch);
      if (gone.contains(launch) || !gone.contains(kernel))
        continue;
      if (auto [heir, isNew] = heirs.try_emplace(kernel, launch); !isNew) {
        launch->setAttr(kCodeAttr, heir->second.getNameAttr());
        continue;
      }
      launch.getBody().takeBody(kernel.getBody());
      launch.setPublic();
      launch->removeAttr(kCodeAttr);
    }
    for (func::FuncOp launch : gone)
      launch.erase();
  }

private:
  /// The kernels, and which of their arguments are the same.
  using Key = std::pair<std::vector<StringRef>, std::vector<size_t>>;
  struct Merged {
    func::FuncOp host;
    llvm::MapVector<Attribute, size_t> roles;
  };

  const Kernels &kernels;
  std::map<Key, Merged> merged;
  DenseSet<func::FuncOp> gone;
};

struct MergeLaunches : impl::MergeLaunchesBase<MergeLaunches> {
  void runOnOperation() override {
    aliases.clear();
    inPieces.clear();
    codeSizes.clear();
    for (auto buffer : getOperation().getOps<expr::BufferOp>()) {
      if (buffer.getAliases())
        aliases[buffer.getIndex()] = *buffer.getAliases();
      else if (buffer.getInPieces())
        inPieces.insert({buffer.getRole() == expr::Role::output ? ArgumentKind::output
                                                                : ArgumentKind::temporary,
                         buffer.getIndex()});
    }

    std::vector<Bundle> bundles;
    const auto launches = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    const Kernels kernels = kernelsOfLaunches(getOperation());
    for (func::FuncOp launch : launches) {
      Bundle guest = bundleOf(launch, kernels.at(launch));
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
      host->kernels.push_back(launch);
      host->touched.insert_range(guest.touched);
      host->written.insert_range(guest.written);
      host->filled.insert_range(guest.filled);
      host->arguments += guest.arguments;
      host->instructions += guest.instructions;
    }
    Merger merger(kernels);
    for (const Bundle &bundle : bundles)
      if (bundle.kernels.size() > 1)
        merger.add(bundle.kernels);
    merger.finish(launches);
  }

  Bundle bundleOf(func::FuncOp launch, func::FuncOp kernel) {
    // Two more arguments may be needed, for the range of its blocks.
    Bundle bundle{.kernels = {launch}, .arguments = kernel.getNumArguments() + 2};
    for (BlockArgument argument : kernel.getArguments()) {
      ArgumentAttr role = roleOf(launch, argument.getArgNumber());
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
    int &size = codeSizes[kernel];
    if (size == 0)
      kernel.walk([&](Operation *op) { size += codeSizeOf(*op); });
    bundle.instructions = size;
    LaunchAttr shape = launchOf(kernel);
    bundle.isOpen =
        shape.getCluster() == 1 && !kernel->hasAttr(kCooperativeAttr) &&
        sharedBytesOf(kernel) <= kSmallSharedBytes &&
        Sizes(getOperation()).hint(shape.getBlocks()) <=
            kSmallThreads * targetOf(getOperation()).multiprocessors / shape.getThreads();
    return bundle;
  }

  /// The inputs that share each output's memory.
  DenseMap<int64_t, ArrayRef<int>> aliases;
  DenseSet<Memory> inPieces;
  DenseMap<Operation *, int> codeSizes;
};

} // namespace
} // namespace solder
