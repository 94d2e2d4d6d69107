// Walks back from some roots, users before operands, and finds each element that they need.

#include "passes/fusion/Window.h"

#include "passes/analysis/Products.h"
#include "passes/fusion/Limits.h"
#include "passes/fusion/Patterns.h"
#include "passes/fusion/Storage.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// Above the variables of any tensor's axes.
constexpr int kFirstPosition = 32;
/// A root is a bit of a word.
constexpr size_t kMostRoots = 64;
/// These bound the work on ops that take no instructions, and on roots that don't fit.
constexpr int kMostElements = 8 * kMaxInstructions, kMostRefusals = 32;
/// Of the folds that a kernel reads. In a longer iteration every kernel would go over all of it.
constexpr int kMostWaves = 16;
/// The symbols, variables and quotients in one index.
constexpr int kMostAtoms = 400;
/// The neighbours along the innermost axis that are computed together, if they divide it.
constexpr int64_t kChunkPoints = 4;
/// A test, a select, and a mask on the reads behind it.
constexpr int kPieceInstructions = 3;

bool isFree(Value value) {
  return plainViewOf(value) || value.getDefiningOp()->getNumOperands() == 0;
}

class Opener {
public:
  Opener(const Agenda &agenda, const Counter &count, const TimeModel &time)
      : agenda(agenda), count(count), time(time), first(agenda.next()), tie(first.tie),
        shape(shapeOf(tie.group ? tie.group->roots.front()->getOperand(0) : first.value())),
        patterns(sites, shape, count.sizes, time) {}

  Window run() && {
    chooseVariables();
    join(first);
    const Agenda::Roots &alike = agenda.alike(first.points);
    auto candidate = std::next(alike.begin());
    for (int refusals = 0; !open.empty();) {
      bool mayJoin = candidate != alike.end() && refusals < kMostRefusals && !window.isFull;
      if (mayJoin && candidate->first > open.begin()->first) {
        if (const Root &root = (candidate++)->second; mayShareKernel(root))
          join(root);
        else
          ++refusals;
      } else {
        visit(open.extract(open.begin()).mapped());
      }
    }
    return sorted();
  }

private:
  /// Sites are formulas of one variable for each axis of the first fold's source or the root.
  void chooseVariables() {
    points = count(first.points);
    for (auto [variable, size] : llvm::zip(indexOf(shape), shape)) {
      if (variable != 0) {
        innermost = variable.variables();
        lineLength = count(size);
        chunkPoints =
            size.isConstant() ? std::gcd(size.constantTerm(), kChunkPoints) : kChunkPoints;
      }
    }
    if (tie.group)
      noteFold(tie.group->roots.front(), sites.at(indexOf(shape)));
  }

  void noteFold(Operation *fold, Site source) {
    Formulas kept = shapeOf(fold->getOperand(0));
    for (int axis : columnAxesOf(fold)) {
      columns |= sites[source][axis].variables();
      kept[axis] = 1;
    }
    rows = count(Formula::product(kept));
    isProduct = takesTiles(fold);
  }

  /// Whether it is a product that the device's own kind of kernel will take.
  bool takesTiles(Operation *fold) const {
    auto sum = dyn_cast<ReduceOp>(fold);
    const auto reuse = sum && !count.isBlind ? reuseOf(sum) : std::nullopt;
    if (!reuse)
      return false;
    const auto [least, most] = std::minmax({count((*reuse)[0]), count((*reuse)[1])});
    const double length = count(Formula::product(sum.getReducedShape()));
    if (least == 1 || most < kShortProduct || length < kShortProduct || length > kLongProduct)
      return false;
    const auto types =
        llvm::map_to_vector(sum.getSource().getDefiningOp()->getOperands(), storedTypeOf);
    constexpr double kFewRows = 64;
    return !time.hasTensorCores || least > kFewRows ||
           (isNarrowFloat(types[0]) && types[0] == types[1]);
  }

  /// How many of a product's points share the work at a site with these variables.
  double sharersOf(uint64_t variables) const {
    double sharers = 1;
    for (auto [variable, size] : llvm::zip(indexOf(shape), shape))
      if ((variable.variables() & (variables | columns)) == 0)
        sharers *= count(size);
    return time.hasTensorCores ? time.productReuse : std::min(sharers, time.productReuse);
  }

  Site siteOf(const Root &root) {
    Formulas own = shapeOf(root.value()), index = indexOf(shape), outer = shape;
    if (own == shape)
      return sites.at(index);
    if (countOf(root.value()) != root.points)
      for (auto [variable, size] : llvm::zip(index, outer))
        if ((variable.variables() & columns) != 0)
          std::tie(variable, size) = std::pair(0, 1);
    return sites.at(delinearize(linearize(index, outer), own));
  }

  double fullness() const {
    return std::max({double(instructions) / kMaxInstructions, double(parameters) / kMaxParameters,
                     double(elements) / kMostElements, double(waves.size()) / kMostWaves});
  }

  bool mayShareKernel(const Root &root) {
    if (window.roots.size() == kMostRoots)
      return false;
    bool mayWait = !root.tie.group && isFinal(root.op);
    if (mayWait ? root.tie.wave > tie.wave : root.tie.wave != tie.wave)
      return false;
    if (const Group *own = tie.group, *other = root.tie.group;
        own && other && (own->space != other->space || own->order != other->order))
      return false;
    if (!root.whole)
      return fullness() < 0.5;
    // The kernel can't read what it stores, nor compute it in other places too.
    if (numbers.contains(agenda.loadOf(root.whole)) ||
        (root.whole != root.value() && numbers.contains(root.whole) &&
         !required.contains(root.whole)))
      return false;
    auto known = numbers.find(root.value());
    if (known == numbers.end())
      return fullness() < 0.5;
    const auto &demanded = window.needs[known->second].sites;
    return demanded.size() == 1 && demanded.front().first == siteOf(root);
  }

  void join(const Root &root) {
    uint32_t pass = countOf(root.value()) == root.points;
    if (root.op->getNumResults() > 0) {
      Operation *fold = root.op;
      if (!tie.group)
        noteFold(fold, siteOf(root));
      tie.group = tie.group ? tie.group : root.tie.group;
      atHand.insert(fold);
      uint32_t waiting = 0;
      for (Value result : fold->getResults())
        if (auto known = numbers.find(result); known != numbers.end())
          waiting |= window.needs[known->second].passes;
      if (isa<AlongAxis>(fold)) {
        pass |= waiting;
      } else if (numbers.contains(fold->getResult(0))) {
        // Each pass that waits for a fold may compute everything before it again.
        ++passes;
        pass = std::max(std::bit_floor(waiting) << 1, pass);
      }
    } else {
      if (root.whole)
        required.insert_range(std::array{root.value(), root.whole});
      parameters += parametersOf(root.value());
    }
    auto &needs = window.roots.emplace_back(root, SmallVector<int, 2>()).second;
    for (Value tensor : tensorsOf(root.op)) {
      int need = needs.emplace_back(demand(tensor, siteOf(root), count(tensor)));
      window.needs[need].passes |= pass;
      ++ownUses[need];
    }
  }

  /// How often a kernel computes a value at this site. It hoists what stays the same.
  double evaluationsAt(Site site) const {
    // A CPU computes what is the same for all points outside its loops.
    const double pointsPerThread = time.lanes > 1 ? 1024 : 16;
    uint64_t variables = 0;
    for (const Formula &formula : sites[site])
      variables |= formula.variables();
    if (count.isBlind || variables >> kFirstPosition != 0)
      return points;
    if (columns != 0 && (variables & columns) == 0)
      return rows;
    if (isProduct)
      return points / sharersOf(variables);
    if (variables == 0 || (variables & innermost) != 0)
      return points / (variables == 0 ? pointsPerThread : 1);
    // Where a CPU's vectors run across rows, each goes through the columns on its own.
    if (time.lanes > 1 && columns != 0 && (innermost & columns) == 0)
      return points;
    // Once for a line, a scalar takes as long as two vectors.
    return points / std::clamp(lineLength / double(2 * time.lanes), 1.0, double(chunkPoints));
  }

  int demand(Value value, Site site, double evaluations) {
    auto [entry, isNew] = numbers.try_emplace(value, int(window.needs.size()));
    if (isNew) {
      window.needs.push_back({value});
      ownUses.push_back(0);
      open.emplace(agenda.positionOf(value), entry->second);
      parameters += parametersFor(value);
      if (!value.getDefiningOp<LoadOp>() && agenda.isLeaf(value))
        waves.insert(agenda.waveOf(value));
    }
    double &known = window.needs[entry->second].sites[site];
    known = std::max(known, std::min(evaluations, evaluationsAt(site)));
    return entry->second;
  }

  /// The parameters that it takes as long as it isn't expanded.
  static int parametersFor(Value value) {
    return isFree(value) && !isHostScalar(value) ? 0 : parametersOf(value);
  }

  bool isTooComplex(Site site) {
    auto [entry, isNew] = atoms.try_emplace(site, 0);
    if (isNew)
      for (const Formula &formula : sites[site])
        formula.walk([&count = entry->second](const Atom &) { ++count; });
    return entry->second > kMostAtoms;
  }

  /// How many passes compute a value anew, times the lanes that short runs of a row leave idle.
  int repeatsOf(const Need &need) const {
    if (count.isBlind || columns == 0)
      return 1;
    constexpr double kMostWaste = 4;
    bool isAlongRow = (innermost & columns) != 0;
    double waste = isAlongRow && columns != innermost ? double(time.lanes) / lineLength : 1;
    bool isKept = isAlongRow && points <= rows * time.keptColumns && waste <= 1;
    return (isKept ? 1 : std::max(std::popcount(need.passes), 1)) *
           int(std::clamp(waste, 1.0, kMostWaste));
  }

  void visit(int number) {
    order.push_back(number);
    Need &need = window.needs[number];
    Value value = need.value;
    need.evaluations = llvm::sum_of(llvm::make_second_range(need.sites)) * repeatsOf(need);
    need.isNeededElsewhere = ownUses[number] < agenda.usesOf(value);
    need.isAtHand = atHand.contains(value.getDefiningOp());
    need.isRequired = required.contains(value) && !agenda.isLeaf(value);
    need.isNear = fullness() < 0.5;
    if (agenda.isLeaf(value))
      return;
    // The product's kernel can store it with no launch. So a model's residual is not added up from
    // its start in every layer, nor an activation computed for every row of the next weights.
    const bool isShared = need.isNeededElsewhere || need.evaluations >= kChunkPoints * count(value);
    if (isShared && !need.isRequired && agenda.waveOf(value) < tie.wave &&
        agenda.followsProduct(value))
      return;

    auto op = value.getDefiningOp<TensorOp>();
    int own = std::max(op.getCost(), 1) * op.getRepeats() * int(need.sites.size());
    bool hasRoom =
        !window.isFull && fullness() < 1 && instructions + passes * own <= kMaxInstructions;
    bool isWanted = need.isRequired || (isFree(value) && elements < 2 * kMostElements);
    if (!hasRoom && !isWanted) {
      window.isFull = true;
      return;
    }
    SmallVector<std::pair<double, SmallVector<Step>>> steps;
    for (auto [site, evaluations] : need.sites)
      steps.emplace_back(evaluations, sites.stepsOf(op, site));
    for (const auto &[evaluations, each] : steps)
      for (const Step &step : each)
        if (!need.isRequired && isTooComplex(step.site)) {
          isCutShort = true;
          return;
        }
    expand(number, steps);
  }

  void expand(int number, ArrayRef<std::pair<double, SmallVector<Step>>> steps) {
    Value value = window.needs[number].value;
    auto op = value.getDefiningOp<TensorOp>();
    decltype(Need::operands) operands;
    double dynamic = 0;
    int size = 0;
    for (const auto &[evaluations, each] : steps) {
      int cost = op.getCost() * op.getRepeats();
      for (const Step &step : each) {
        Value operand = step.use->get();
        auto known = numbers.find(operand);
        bool isNew = known == numbers.end() || !window.needs[known->second].sites.count(step.site);
        int demanded = operands[step.use] = demand(operand, step.site, evaluations);
        window.needs[demanded].passes |= window.needs[number].passes;
        window.needs[demanded].isGuarded |= window.needs[number].isGuarded || !step.guards.empty();
        if (isNew)
          window.needs[number].firstAsked.emplace_back(demanded, step.site);
        if (isNew && agenda.isLeaf(operand)) {
          size += kReadInstructions;
          dynamic += kReadInstructions * std::min(evaluations, evaluationsAt(step.site));
        }
        cost += &step == each.begin() || step.guards.empty() ? 0 : kPieceInstructions;
      }
      size += cost;
      dynamic += cost * evaluations;
      elements += std::max(int(each.size()), 1);
    }
    Need &need = window.needs[number];
    need.isExpanded = true;
    need.operands = std::move(operands);
    need.instructions = size;
    need.seconds = time.ofInstructions(dynamic) * repeatsOf(need);
    if (auto view = dyn_cast<ViewOp>(*op))
      need.ownSurcharge = patterns.surchargeOf(view) * count(value);
    instructions += passes * size;
    parameters -= isHostScalar(value) ? 0 : parametersFor(value);
    if (!need.isNeededElsewhere)
      for (auto [use, operand] : need.operands)
        ++ownUses[operand];
  }

  /// Whether the kernel moves some large tensor in the order of its own points.
  bool streamsAny() {
    auto isStreamed = [&](const Need &need) {
      return (need.isRequired || agenda.isLeaf(need.value)) && 2 * count(need.value) >= points &&
             patterns.surchargeAt(need.sites.front().first, need.value, {}) == 0;
    };
    return llvm::any_of(window.needs, isStreamed);
  }

  void addSurcharges(ArrayRef<int> renumbered) {
    bool mayTile = columns == 0 || time.foldsCrosswise || !streamsAny();
    for (Need &need : window.needs) {
      for (auto [number, site] : need.firstAsked) {
        const Need &read = window.needs[number];
        Patterns::Help help{mayTile && !read.isGuarded, int(read.sites.size())};
        if (double each = patterns.surchargeAt(site, read.value, help); each > 0)
          need.surcharges[renumbered[number]] +=
              (each + (read.isGuarded ? time.ofLaneGuard() : 0)) * read.sites.lookup(site) *
              repeatsOf(read);
      }
    }
  }

  /// Renumbers the needs in the order in which they were visited.
  Window sorted() {
    std::vector<int> renumbered(order.size());
    std::vector<Need> needs;
    for (auto [place, number] : llvm::enumerate(order))
      renumbered[number] = int(place);
    addSurcharges(renumbered);
    for (int number : order)
      needs.push_back(std::move(window.needs[number]));
    for (Need &need : needs)
      for (auto &[use, operand] : need.operands)
        operand = renumbered[operand];
    for (auto &[root, own] : window.roots)
      for (int &need : own)
        need = renumbered[need];
    return {std::move(window.roots), std::move(needs), window.isFull || isCutShort};
  }

  const Agenda &agenda;
  const Counter &count;
  const TimeModel &time;
  const Root &first;
  Tie tie;

  Formulas shape;
  double points = 0, rows = 0;
  bool isProduct = false;
  /// The variables that folds run along, and the one that vectors do.
  uint64_t columns = 0, innermost = 0;
  int64_t chunkPoints = 1;
  double lineLength = 1;
  Sites sites{kFirstPosition};
  Patterns patterns;
  DenseMap<Site, int> atoms;

  Window window;
  DenseMap<Value, int> numbers;
  std::multimap<Position, int, std::greater<>> open;
  std::vector<int> order;
  /// For each need, its uses by what nothing outside the window needs.
  std::vector<int> ownUses;
  DenseSet<Value> required;
  DenseSet<Operation *> atHand;
  DenseSet<int> waves;
  int instructions = 0, parameters = 0, elements = 0, passes = 1;
  bool isCutShort = false;
};

} // namespace

double Counter::operator()(const Formula &count) const {
  // Sizes that are small now may be large on the next call.
  constexpr int64_t kTypicalSize = 1024, kTypicalCount = 1 << 24;
  return double(isBlind ? kTypicalCount : std::max<int64_t>(sizes.hint(count, kTypicalSize), 1));
}

double Counter::operator()(Value tensor) const { return (*this)(countOf(tensor)); }

Window openWindow(const Agenda &agenda, const Counter &count, const TimeModel &time) {
  return Opener(agenda, count, time).run();
}

} // namespace solder::fusion
