#include "compiler/codegen/Reports.h"

#include "dialects/expr/Locations.h"
#include "passes/analysis/TimeModel.h"
#include "passes/emit/Instances.h"
#include "passes/emit/KernelBuilder.h"
#include "passes/emit/Repeats.h"
#include "passes/gpu/Schedule.h"

#include <cmath>
#include <set>

using namespace mlir;

namespace solder::codegen {
namespace {

std::vector<std::string> textsOf(ArrayAttr list) {
  if (!list)
    return {};
  auto texts = list.getAsValueRange<StringAttr>();
  return {texts.begin(), texts.end()};
}

std::vector<int> nodesOf(expr::FusionOp fusion) {
  std::set<int> nodes;
  for (Operation &op : *fusion.getBody())
    if (!isa<expr::ReadOp>(op)) // What it reads, another kernel computed.
      expr::forEachNode(op.getLoc(), [&](int id) { nodes.insert(id); });
  return {nodes.begin(), nodes.end()};
}

void absorb(KernelReport &report, const KernelReport &guest, const TimeModel &time) {
  report.space += " and " + guest.space;
  for (const std::string &ending : guest.endings)
    if (!llvm::is_contained(report.endings, ending))
      report.endings.push_back(ending);
  llvm::append_range(report.nodes, guest.nodes);
  llvm::sort(report.nodes);
  report.nodes.erase(llvm::unique(report.nodes), report.nodes.end());
  report.bytesRead += guest.bytesRead;
  report.bytesWritten += guest.bytesWritten;
  report.nanoseconds += guest.nanoseconds - int64_t(time.launch * 1e9);
}

void takeShare(KernelReport &report, ArrayRef<double> shares, const TimeModel &time) {
  const auto whole = double(std::max<int64_t>(report.bytesRead + report.bytesWritten, 1));
  report.bytesRead = std::llround(double(report.bytesRead) * shares[0]);
  report.bytesWritten = std::llround(double(report.bytesWritten) * shares[1]);
  const double launch = time.launch * 1e9,
               share = double(report.bytesRead + report.bytesWritten) / whole;
  report.nanoseconds = std::llround(launch + (double(report.nanoseconds) - launch) * share);
}

/// The report has described the largest of them.
void addInstances(KernelReport &report, expr::FusionOp fusion, const Sizes &sizes,
                  const TimeModel &time) {
  const Instances instances(fusion.getInstancesAttr());
  const Formula points = fusion.getRows() * fusion.getColumns();
  double times = 0;
  for (size_t i = 0; i < instances.size(); ++i)
    times += double(instances.resolve(points, i).constantTerm()) / double(sizes.hint(points));
  report.space = std::to_string(instances.size()) + " times up to " +
                 instances.resolve(fusion.getRows(), 0).str() + " x " +
                 instances.resolve(fusion.getColumns(), 0).str();
  report.bytesRead = std::llround(double(report.bytesRead) * times);
  report.bytesWritten = std::llround(double(report.bytesWritten) * times);
  const double launch = time.launch * 1e9;
  report.nanoseconds = std::llround(launch + (double(report.nanoseconds) - launch) * times);
}

/// Each repeat gets copies of its original's reports, with its own nodes and endings.
void addRepeats(std::vector<KernelReport> &reports, ModuleOp module) {
  const auto originals = originalsIn(module);
  for (auto repeat : module.getOps<expr::RepeatOp>()) {
    std::set<int> nodes;
    expr::forEachNode(repeat.getLoc(), [&](int id) { nodes.insert(id); });
    for (Operation *op : originals.at(repeat.getId())) {
      const uint32_t number = *cast<expr::FusionOp>(op).getNumber();
      repeat.setRenumbering(reports.size() - number);
      reports.push_back(reports[number]);
      reports.back().nodes.assign(nodes.begin(), nodes.end());
    }
    // Where the original has been split, the earlier parts have ended for that reason.
    reports.back().endings = textsOf(repeat.getEndingsAttr());
  }
}

double secondsOf(const FusionAnalysis &analysis, const Sizes &sizes, const TimeModel &time) {
  const std::optional<gpu::Words> words = gpu::wordsOn(analysis.fusion);
  if (!words || words->get("cores") != int(gpu::TileSchedule().cores))
    return time.ofFusion(analysis, sizes);
  const gpu::Traits traits(analysis.fusion, sizes);
  return time.ofFusion(analysis, sizes, workOf(words->as<gpu::TileSchedule>(), traits, sizes));
}

} // namespace

std::vector<KernelReport> reportFusions(ModuleOp module, const runtime::Signature &signature) {
  Sizes sizes(module);
  TimeModel time(targetOf(module));
  std::vector<KernelReport> reports;
  for (auto fusion : module.getOps<expr::FusionOp>()) {
    fusion.setNumber(reports.size());
    FusionAnalysis analysis(fusion, sizes);
    auto [read, written] = trafficOf(analysis, sizes);
    reports.push_back({.space = fusion.getRows().str(signature.symbols) + " x " +
                                fusion.getColumns().str(signature.symbols),
                       .schedule = fusion.getSchedule().value_or("").str(),
                       .tuningKey = fusion.getTuningKey().value_or("").str(),
                       .candidates = textsOf(fusion.getCandidatesAttr()),
                       .endings = textsOf(fusion.getEndingsAttr()),
                       .nodes = nodesOf(fusion),
                       .bytesRead = read,
                       .bytesWritten = written,
                       .nanoseconds = int64_t(secondsOf(analysis, sizes, time) * 1e9)});
    if (fusion.getInstances())
      addInstances(reports.back(), fusion, sizes, time);
  }
  addRepeats(reports, module);
  return reports;
}

std::vector<KernelReport> reportKernels(ModuleOp module, const std::vector<KernelReport> &fusions) {
  TimeModel time(targetOf(module));
  std::vector<KernelReport> reports;
  for (auto kernel : module.getOps<func::FuncOp>()) {
    if (!kernel->hasAttr(kernel::kLaunchAttr))
      continue;
    ArrayRef<int> numbers = kernel->getAttrOfType<DenseI32ArrayAttr>(kernel::kFusionsAttr);
    KernelReport &report = reports.emplace_back(fusions[numbers.front()]);
    for (int guest : numbers.drop_front())
      absorb(report, fusions[guest], time);
    if (auto shares = kernel->getAttrOfType<DenseF64ArrayAttr>(kTrafficShareAttr))
      takeShare(report, shares, time);
    report.name = entryOf(kernel);
    report.mechanisms = textsOf(kernel->getAttrOfType<ArrayAttr>(kernel::kMechanismsAttr));
  }
  return reports;
}

} // namespace solder::codegen
