#include "compiler/codegen/PlanBuilder.h"

#include "passes/Passes.h"
#include "passes/support/FusionAnalysis.h"
#include "passes/support/KernelBuilder.h"

#include <solder/error.h>

#include <set>

using namespace mlir;
using solder::kernel::ArgumentKind;
using solder::runtime::Argument;

namespace solder::codegen {
namespace {

constexpr StringLiteral kSpaceAttr = "solder.space", kEndingsAttr = "solder.endings";
constexpr StringLiteral kNodesAttr = "solder.nodes", kBytesAttr = "solder.bytes";

void addNode(std::set<int> &nodes, Operation *op) {
  op->getLoc()->walk([&](Location part) {
    if (auto location = dyn_cast<FileLineColLoc>(part))
      nodes.insert(int(location.getLine()));
    return WalkResult::advance();
  });
}

std::string textOf(DictionaryAttr kernel, StringRef name) {
  auto text = kernel.getAs<StringAttr>(name);
  return text ? text.str() : "";
}

void addTexts(std::vector<std::string> &texts, DictionaryAttr kernel, StringRef name) {
  if (auto list = kernel.getAs<ArrayAttr>(name))
    for (StringRef text : list.getAsValueRange<StringAttr>())
      if (!llvm::is_contained(texts, text))
        texts.push_back(text.str());
}

void addWork(KernelReport &report, DictionaryAttr kernel, const runtime::Signature &signature) {
  addTexts(report.mechanisms, kernel, kMechanismsAttr);
  addTexts(report.endings, kernel, kEndingsAttr);
  if (auto space = kernel.getAs<expr::FormulasAttr>(kSpaceAttr))
    report.space += (report.space.empty() ? "" : " and ") +
                    space.getValue()[0].str(signature.symbols) + " x " +
                    space.getValue()[1].str(signature.symbols);
  if (auto nodes = kernel.getAs<DenseI32ArrayAttr>(kNodesAttr)) {
    llvm::append_range(report.nodes, nodes.asArrayRef());
    llvm::sort(report.nodes);
    report.nodes.erase(llvm::unique(report.nodes), report.nodes.end());
  }
  if (auto bytes = kernel.getAs<DenseI64ArrayAttr>(kBytesAttr)) {
    report.bytesRead += bytes[0];
    report.bytesWritten += bytes[1];
  }
}

/// Where kernels share a launch, the schedule is the first one's.
KernelReport reportOf(func::FuncOp kernel, const runtime::Signature &signature) {
  DictionaryAttr own = kernel->getAttrDictionary();
  KernelReport report{.name = kernel.getName().str(),
                      .schedule = textOf(own, kScheduleAttr),
                      .tuningKey = textOf(own, kTuningKeyAttr)};
  addTexts(report.candidates, own, kCandidatesAttr);
  addWork(report, own, signature);
  if (auto guests = own.getAs<ArrayAttr>(kGuestsAttr))
    for (auto guest : guests.getAsRange<DictionaryAttr>())
      addWork(report, guest, signature);
  return report;
}

class Planner {
public:
  Planner(ModuleOp module, runtime::Plan &plan) : plan(plan) {
    for (auto buffer : module.getOps<expr::BufferOp>())
      if (buffer.getRole() == expr::Role::temporary)
        temporaryBytes[buffer.getIndex()] =
            buffer.getSize() * expr::bytesOf(buffer.getType().getElementType());
  }

  void add(func::FuncOp kernel, kernel::LaunchAttr shape) {
    constexpr unsigned kMaxParameters = 4096 / 8;
    if (kernel.getNumArguments() > kMaxParameters)
      throw Error("a kernel needs " + std::to_string(kernel.getNumArguments()) +
                  " parameters, more than a launch can pass; fix some sizes, or set fusion=off");
    runtime::Launch launch{.entry = kernel.getName().str(),
                           .blocks = shape.getBlocks(),
                           .threads = shape.getThreads(),
                           .clusterBlocks = shape.getCluster(),
                           .isCooperative = kernel->hasAttr(kernel::kCooperativeAttr)};
    if (auto bytes = kernel->getAttrOfType<IntegerAttr>(kernel::kSharedBytesAttr))
      launch.sharedBytes = bytes.getInt();
    for (unsigned i = 0; i < kernel.getNumArguments(); ++i)
      launch.arguments.push_back(
          argumentOf(kernel.getArgAttrOfType<kernel::ArgumentAttr>(i, kernel::kArgumentAttr)));
    plan.launches.push_back(std::move(launch));
  }

private:
  Argument argumentOf(kernel::ArgumentAttr what) {
    auto index = int(what.getValue().constantTerm());
    switch (what.getKind()) {
    case ArgumentKind::input:
      return {Argument::Kind::input, index};
    case ArgumentKind::output:
      return {Argument::Kind::output, index};
    case ArgumentKind::scalar:
      return {Argument::Kind::scalar, index};
    case ArgumentKind::error_flag:
      return {Argument::Kind::errorFlag};
    case ArgumentKind::size:
      return {Argument::Kind::size, 0, what.getValue()};
    case ArgumentKind::temporary:
      if (!temporaries.contains(index))
        temporaries[index] = addWorkspace(temporaryBytes[index], /*isZeroed=*/false);
      plan.workspaces[temporaries[index]].lastLaunch = int(plan.launches.size());
      return {Argument::Kind::workspace, temporaries[index]};
    default:
      return {Argument::Kind::workspace,
              addWorkspace(what.getValue(), what.getKind() == ArgumentKind::zeroed_workspace)};
    }
  }

  int addWorkspace(const Formula &bytes, bool isZeroed) {
    auto now = int(plan.launches.size());
    plan.workspaces.push_back({bytes, isZeroed, now, now});
    return int(plan.workspaces.size()) - 1;
  }

  runtime::Plan &plan;
  std::map<int64_t, Formula> temporaryBytes;
  std::map<int, int> temporaries;
};

} // namespace

void annotateFusions(ModuleOp module) {
  Sizes sizes(module);
  Builder b(module);
  for (auto fusion : module.getOps<expr::FusionOp>()) {
    std::set<int> nodes;
    for (Operation &op : *fusion.getBody())
      if (!isa<expr::ReadOp>(op)) // What it reads, another kernel computed.
        addNode(nodes, &op);
    // A buffer counts once, and for no more than its size: repeated reads come from cache.
    FusionAnalysis analysis(fusion, sizes);
    DenseMap<Operation *, int64_t> touched;
    std::array<int64_t, 2> bytes = {};
    for (Access access : analysis.accesses) {
      Dependence varies = analysis.of(access.op);
      int64_t points = sizes.hint((varies.row ? fusion.getRows() : 1) *
                                  (varies.column ? fusion.getColumns() : 1));
      int64_t added =
          std::min(points, sizes.hint(access.buffer.getSize()) - touched[access.buffer]);
      touched[access.buffer] += added;
      bytes[access.isWrite] += added * access.bytes;
    }
    for (auto sum : fusion.getOps<expr::AccumulateOp>())
      bytes[1] += sizes.hint(sum.getBuffer().getDefiningOp<expr::BufferOp>().getSize()) *
                  expr::bytesOf(sum.getValue().getType());
    fusion->setAttr(kSpaceAttr, b.getAttr<expr::FormulasAttr>(
                                    expr::Formulas{fusion.getRows(), fusion.getColumns()}));
    fusion->setAttr(kNodesAttr, b.getDenseI32ArrayAttr(llvm::to_vector(nodes)));
    fusion->setAttr(kBytesAttr, b.getDenseI64ArrayAttr(bytes));
    if (ArrayAttr endings = fusion.getEndingsAttr())
      fusion->setAttr(kEndingsAttr, endings);
  }
}

std::vector<int> findUnfusedReductions(ModuleOp module, const CompileOptions &options) {
  std::set<int> nodes;
  for (auto fusion : module.getOps<expr::FusionOp>()) {
    auto forced = options.schedules.find(textOf(fusion->getAttrDictionary(), kTuningKeyAttr));
    if (forced == options.schedules.end())
      forced = options.schedules.find("*");
    if (forced != options.schedules.end() && forced->second == "unfused")
      for (auto fold : fusion.getOps<expr::FoldOp>())
        addNode(nodes, fold);
  }
  return {nodes.begin(), nodes.end()};
}

Result buildPlan(ModuleOp module, const Request &request) {
  Result result{
      {request.target, request.trace->signature, request.arrangement, Sizes::guardsOf(module)}};
  Planner planner(module, result.plan);
  for (auto kernel : module.getOps<func::FuncOp>()) {
    if (auto shape = kernel->getAttrOfType<kernel::LaunchAttr>(kernel::kLaunchAttr)) {
      planner.add(kernel, shape);
      result.kernels.push_back(reportOf(kernel, request.trace->signature));
    }
  }
  return result;
}

} // namespace solder::codegen
