#include "passes/analysis/Sizes.h"

using namespace mlir;

namespace solder {
namespace {

constexpr StringLiteral kSymbols = "solder.symbols", kGuards = "solder.guards",
                        kReach = "solder.reach";
constexpr StringLiteral kTarget = "solder.target", kFeatures = "host_features";

void forEachLimit(runtime::Target &target, auto visit) {
  visit("kind", target.kind);
  visit("capability", target.computeCapability);
  visit("multiprocessors", target.multiprocessors);
  visit("threads", target.threadsPerMultiprocessor);
  visit("shared", target.sharedBytesPerMultiprocessor);
  visit("shared_per_block", target.sharedBytesPerBlock);
  visit("l2", target.l2Bytes);
  visit("cluster", target.maxClusterBlocks);
  visit("cooperative", target.hasCooperativeLaunch);
}

} // namespace

Sizes::Sizes(ModuleOp module) : module(module) {
  if (auto values = module->getAttrOfType<DenseI64ArrayAttr>(kSymbols))
    symbols.assign(values.asArrayRef());
  if (auto level = module->getAttrOfType<IntegerAttr>(kReach))
    planReach = Reach(level.getInt());
}

void Sizes::attach(ModuleOp module, ArrayRef<int64_t> symbols, Reach reach) {
  if (reach != Reach::exact)
    module->setAttr(kReach, Builder(module).getI64IntegerAttr(int64_t(reach)));
  if (!symbols.empty())
    module->setAttr(kSymbols, DenseI64ArrayAttr::get(module.getContext(), symbols));
}

expr::Formulas Sizes::guardsOf(ModuleOp module) {
  auto guards = module->getAttrOfType<expr::FormulasAttr>(kGuards);
  return guards ? guards.getValue() : expr::Formulas();
}

void Sizes::guard(const Formula &nonNegative) {
  if (nonNegative.isConstant() || nonNegative.isNonNegative())
    return;
  expr::Formulas guards = guardsOf(module);
  if (llvm::is_contained(guards, nonNegative))
    return;
  guards.push_back(nonNegative);
  module->setAttr(kGuards, expr::FormulasAttr::get(module.getContext(), guards));
}

int64_t Sizes::hint(const Formula &size, int64_t floor) const {
  auto raised = llvm::map_to_vector(symbols, [&](int64_t value) { return std::max(value, floor); });
  return size.evaluate(raised).value_or(INT64_MAX / 4);
}

Formula Sizes::addSymbol(int64_t example) {
  symbols.push_back(example);
  attach(module, symbols, planReach);
  return Formula::symbol(int(symbols.size()) - 1);
}

void Sizes::dropGuards(function_ref<bool(const Formula &)> isStale) {
  expr::Formulas guards = guardsOf(module);
  if (std::erase_if(guards, isStale) != 0)
    module->setAttr(kGuards, expr::FormulasAttr::get(module.getContext(), guards));
}

bool Sizes::atMost(const Formula &size, int64_t bound) {
  bool holds = hint(size) <= bound;
  // A size that overflows can't be checked at run time, and is as large as any.
  if (size.evaluate(symbols))
    guard(holds ? bound - size : size - bound - 1);
  return holds;
}

int64_t Sizes::bucket(const Formula &size, int64_t floor, int64_t ceiling) {
  if (size.isConstant())
    return size.constantTerm();
  if (hint(size) > ceiling) {
    atMost(size, ceiling);
    return 2 * ceiling;
  }
  auto top = int64_t(llvm::PowerOf2Ceil(std::max(hint(size), floor)));
  atMost(size, top);
  if (top / 2 >= floor)
    atMost(size, top / 2);
  return top;
}

void Sizes::exposeMultiple(Operation *scope, const Formula &size, int64_t factor, bool orLess) {
  if (size.constantTerm() % factor != 0 || planReach == Reach::widest)
    return;
  // One size of each term, with what the term's coefficient already contributes. Later symbols
  // belong to inner axes, whose sizes tend to stay put between calls.
  std::vector<std::pair<Formula, int64_t>> parts;
  int64_t known = factor;
  for (const Formula::Term &term : size.terms()) {
    if (term.factors.back()->variables != 0)
      continue;
    int64_t given = std::gcd(term.coefficient, factor);
    parts.emplace_back(Formula(term.factors.back()), given);
    known = std::gcd(known, given * std::gcd(hint(parts.back().first), factor));
  }
  // One decision for the whole formula, or the plans would multiply with each symbol.
  if (known < factor) {
    if (planReach != Reach::exact)
      return;
    int64_t better = orLess ? 2 * known : factor;
    Formula remainders;
    for (const auto &[atom, given] : parts)
      remainders = remainders + atom % std::max<int64_t>(better / given, 1);
    guard(remainders - 1);
    if (!orLess)
      return;
  }
  std::erase_if(parts, [&](const auto &part) { return part.second >= known; });
  if (parts.empty())
    return;
  std::ranges::sort(parts, {}, [](const auto &part) { return part.second; });
  for (const auto &[atom, given] : parts)
    guard(atom % (known / given) * -1);
  expr::rewriteFormulas(scope, [&](const Formula &formula) {
    return formula.substitute([&](const Atom &x) -> std::optional<Formula> {
      for (const auto &[atom, given] : parts)
        if (*atom.asAtom() == x)
          return atom / (known / given) * (known / given);
      return std::nullopt;
    });
  });
}

runtime::Target targetOf(ModuleOp module) {
  runtime::Target target;
  if (auto limits = module->getAttrOfType<DictionaryAttr>(kTarget)) {
    forEachLimit(target, [&]<typename T>(StringRef name, T &field) {
      if (auto value = limits.getAs<IntegerAttr>(name))
        field = static_cast<T>(value.getInt());
    });
    if (auto features = limits.getAs<StringAttr>(kFeatures))
      target.hostFeatures = features.str();
  }
  return target;
}

void attachTarget(ModuleOp module, const runtime::Target &target) {
  mlir::Builder b(module.getContext());
  NamedAttrList limits;
  runtime::Target copy = target;
  forEachLimit(copy, [&](StringRef name, auto field) {
    limits.set(name, b.getI64IntegerAttr(static_cast<int64_t>(field)));
  });
  if (!target.hostFeatures.empty())
    limits.set(kFeatures, b.getStringAttr(target.hostFeatures));
  module->setAttr(kTarget, limits.getDictionary(module.getContext()));
}

} // namespace solder
