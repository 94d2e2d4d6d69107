#include "passes/emit/Instances.h"

using namespace mlir;
using solder::kernel::ArgumentAttr;
using solder::kernel::ArgumentKind;

namespace solder {

Instances::Instances(ArrayAttr table) : table(table) {
  for (auto [column, named] : llvm::enumerate(cast<ArrayAttr>(table[0])))
    columns[named] = column;
}

ArgumentAttr Instances::find(ArgumentAttr named, size_t instance) const {
  const auto column = columns.find(named);
  return column == columns.end()
             ? nullptr
             : cast<ArgumentAttr>(cast<ArrayAttr>(table[instance + 1])[column->second]);
}

Formula Instances::resolve(const Formula &formula, size_t instance) const {
  return formula.substitute([&](const Atom &atom) -> std::optional<Formula> {
    if (atom.kind != Atom::Kind::symbol)
      return std::nullopt;
    const ArgumentAttr own =
        find(ArgumentAttr::get(table.getContext(), ArgumentKind::size, Formula::symbol(atom.id)),
             instance);
    return own ? std::optional(own.getValue()) : std::nullopt;
  });
}

ArgumentAttr argumentFor(expr::ScalarOp scalar) {
  const auto kind = scalar.getSite() ? kernel::ArgumentKind::site : kernel::ArgumentKind::scalar;
  return ArgumentAttr::get(scalar.getContext(), kind, Formula(scalar.getIndex()));
}

ArgumentAttr argumentFor(expr::BufferOp buffer) {
  const ArgumentKind kind = buffer.getRole() == expr::Role::input    ? ArgumentKind::input
                            : buffer.getRole() == expr::Role::output ? ArgumentKind::output
                                                                     : ArgumentKind::temporary;
  return ArgumentAttr::get(buffer.getContext(), kind, Formula(buffer.getIndex()));
}

} // namespace solder
