#include "passes/fusion/Patterns.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// Sizes that are small now may be large on the next call.
constexpr int64_t kTypicalSize = 1024;
constexpr int kLanes = 16;

/// A formula's value at a point. Other variables are 0.
int64_t valueAt(const Formula &formula, const Formulas &point, const Sizes &sizes) {
  auto valueOf = [&](const AtomRef &atom) -> int64_t {
    if (atom->variables == 0)
      return sizes.hint(Formula(atom), kTypicalSize);
    if (atom->kind == Atom::Kind::variable)
      return size_t(atom->id) < point.size() ? point[atom->id].constantTerm() : 0;
    Formula x = valueAt(atom->lhs, point, sizes), y = valueAt(atom->rhs, point, sizes);
    return (atom->kind == Atom::Kind::quotient ? x / y
            : atom->kind == Atom::Kind::min    ? Formula::min(x, y)
                                               : Formula::max(x, y))
        .constantTerm();
  };
  Formula sum = formula.constantTerm();
  for (const Formula::Term &term : formula.terms()) {
    Formula product = term.coefficient;
    for (const AtomRef &factor : term.factors)
      product = product * valueOf(factor);
    sum = sum + product;
  }
  return sum.constantTerm();
}

/// Whether a tensor may differ between two indices. It looks at `budget` ops at most.
bool mayDiffer(Value tensor, const Formulas &a, const Formulas &b, int &budget) {
  if (a == b)
    return false;
  if (--budget < 0)
    return true;
  if (ViewOp view = plainViewOf(tensor))
    return mayDiffer(view.getSource(), substitute(view.getIndex(), a),
                     substitute(view.getIndex(), b), budget);
  auto map = tensor.getDefiningOp<MapOp>();
  return !map || map.getInputs().empty() ||
         llvm::any_of(map.getInputs(), [&](Value x) { return mayDiffer(x, a, b, budget); });
}

bool mayDiffer(Value tensor, const Formulas &a, const Formulas &b) {
  int budget = 32;
  return mayDiffer(tensor, a, b, budget);
}

} // namespace

Patterns::Patterns(const Sites &sites, const Formulas &shape, const Sizes &sizes,
                   const TimeModel &time)
    : sites(sites), sizes(sizes), time(time), probes(probesOf(shape)),
      points(sizes.hint(Formula::product(shape), kTypicalSize)) {}

Patterns::Probes Patterns::probesOf(const Formulas &shape) const {
  // Clear of the edge, where a roll wraps around.
  constexpr int kFirst = kLanes, kCount = kLanes;
  Formulas typical;
  for (const Formula &size : shape)
    typical.emplace_back(sizes.hint(size, kTypicalSize));
  Probes indices;
  for (int point = kFirst; point < kFirst + kCount; ++point)
    indices.push_back(delinearize(point, typical));
  return indices;
}

/// Whether each element lies anywhere, unlike those of an embedding's rows.
bool Patterns::isScattered(Site site) const {
  bool found = false;
  for (const Formula &formula : sites[site]) {
    formula.walk([&](const Atom &atom) {
      if (found || atom.kind != Atom::Kind::variable || atom.id < sites.firstPosition)
        return;
      auto [positions, from] = sites.positionOf(atom.id);
      found = isScattered(from) || mayDiffer(positions, substitute(sites[from], probes[0]),
                                             substitute(sites[from], probes[1]));
    });
  }
  return found;
}

double Patterns::ofGather(const Formulas &index, Value tensor, int firstPosition) const {
  // The positions reach all over the axes from the first one that they index.
  Formulas shape = shapeOf(tensor);
  auto first = llvm::find_if(index, [&](auto &x) { return x.variables() >> firstPosition != 0; });
  return ofScatteredIn(std::span(shape).subspan(first - index.begin()), tensor);
}

double Patterns::ofScatteredIn(std::span<const Formula> axes, Value tensor) const {
  auto elements = double(sizes.hint(Formula::product(axes), kTypicalSize));
  return time.ofScatteredRead(elements * bytesOf(elementOf(tensor)));
}

Patterns::Steps Patterns::stepsOf(const Formulas &index, Value tensor, const Probes &at) const {
  Formula address = linearize(index, shapeOf(tensor));
  auto addresses = llvm::map_to_vector(
      at, [&](const Formulas &point) { return valueAt(address, point, sizes); });
  Steps steps;
  for (auto [from, to] : llvm::zip(addresses, llvm::drop_begin(addresses))) {
    steps.isEven &= to - from == addresses[1] - addresses[0];
    steps.longest = std::max(steps.longest, std::abs(to - from));
  }
  llvm::sort(addresses);
  for (int64_t end = INT64_MIN; int64_t each : addresses) {
    steps.vectors += each >= end ? 1 : 0;
    end = each >= end ? each + kLanes : end;
  }
  return steps;
}

double Patterns::ofSteps(Steps steps, Value tensor, Help help) const {
  // Up to a short stride, whole vectors are loaded and taken apart.
  constexpr int kFewVectors = 2, kShortStride = 8, kNear = 64;
  if (steps.vectors <= kFewVectors ||
      (steps.isEven && steps.longest <= std::max(kShortStride, 2 * help.sites)))
    return 0;
  if (steps.isEven && help.mayTile)
    return time.ofTransposedRead();
  double uneven = time.ofUnevenRead();
  if (steps.vectors <= kShortStride)
    return uneven * steps.vectors / kLanes;
  return steps.longest <= kNear ? uneven : std::max(uneven, ofScatteredIn(shapeOf(tensor), tensor));
}

double Patterns::surchargeAt(Site site, Value tensor, Help help) {
  auto [entry, isNew] = known.try_emplace({site, tensor.getType()});
  if (isNew && !isScattered(site))
    entry->second = stepsOf(sites[site], tensor, probes);
  if (!entry->second)
    return ofGather(sites[site], tensor, sites.firstPosition);
  // A small table is read in whatever order suits the kernel.
  constexpr int64_t kSmallShare = 16;
  bool isSmall =
      sizes.hint(Formula::product(shapeOf(tensor)), kTypicalSize) <= points / kSmallShare;
  return isSmall ? 0 : ofSteps(*entry->second, tensor, help);
}

double Patterns::surchargeOf(ViewOp view) const {
  Formulas shape = shapeOf(view);
  Probes own = probesOf(shape);
  if (view.getPositions() && mayDiffer(view.getPositions(), own[0], own[1]))
    return ofGather(view.getIndex(), view.getSource(), int(shape.size()));
  return ofSteps(stepsOf(view.getIndex(), view.getSource(), own), view.getSource(), {});
}

} // namespace solder::fusion
