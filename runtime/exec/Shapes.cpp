#include "runtime/exec/Shapes.h"

#include <solder/error.h>

namespace solder::runtime {

std::optional<size_t> symbolOf(const Formula &formula) {
  const Atom *atom = formula.isConstant() ? nullptr : formula.asAtom();
  return atom && atom->kind == Atom::Kind::symbol ? std::optional<size_t>(atom->id) : std::nullopt;
}

void checkCount(const char *role, std::span<const Parameter> parameters, size_t given) {
  if (given != parameters.size())
    throw Error("the program has " + std::to_string(parameters.size()) + " " + role +
                (parameters.size() == 1 ? "" : "s") + ", but the call gives " +
                std::to_string(given));
}

std::string labelOf(const char *role, size_t position, const Parameter &parameter) {
  return role + (" " + std::to_string(position)) +
         (parameter.name.empty() ? "" : " ('" + parameter.name + "')");
}

std::string listText(std::span<const int64_t> values) {
  std::string text;
  for (int64_t value : values)
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

} // namespace solder::runtime
