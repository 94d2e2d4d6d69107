#include "compiler/api/Graph.h"
#include "compiler/api/Tracing.h"
#include "compiler/trace/Json.h"
#include "runtime/exec/Shapes.h"

namespace solder {
namespace {

using namespace detail;

Tracing &find(uint64_t id) {
  Tracing *tracing = Tracing::find(id);
  if (!tracing)
    throw Error("a TraceBuilder was used outside the function that it was given to");
  return *tracing;
}

void checkSymbolsAreBound(const runtime::Signature &signature) {
  std::vector<bool> isBound(signature.symbols.size());
  for (const runtime::Parameter &input : signature.inputs)
    for (const Formula &size : input.shape)
      if (std::optional<size_t> symbol = runtime::symbolOf(size))
        isBound[*symbol] = true;
  for (size_t symbol = 0; symbol < isBound.size(); ++symbol)
    if (!isBound[symbol])
      throw Error("the symbol " + trace::quote(signature.symbols[symbol]) +
                  " is no input's size, so a run could give it no value");
}

} // namespace

std::string TraceBuilder::build(const Body &body) {
  Tracing tracing;
  tracing.isForFrontEnd = true;
  std::vector<ValueRef> roots;
  for (const Tensor &output : body(TraceBuilder(tracing.id)))
    roots.push_back(valueOf(output));
  Graph graph(roots, Graph::Numbers::constants);
  if (!graph.inputs().empty())
    throw Error("a trace can't hold a stored tensor; declare an input for it");
  if (!tracing.targets.empty())
    throw Error("a trace can't assign to memory; give the value as an output");
  if (!tracing.guards.empty())
    throw Error("a symbolic size was turned into a number, so the trace would hold for that alone");
  checkSymbolsAreBound(tracing.builder.signature());
  graph.replay(tracing.builder, {}, tracing.parameters);
  return trace::save(tracing.builder.finish());
}

Size TraceBuilder::symbol(const std::string &name, int64_t example) const {
  Tracing &own = find(tracing);
  if (!trace::isIdentifier(name))
    throw Error("the symbol " + trace::quote(name) + " needs a name that can stand in a formula");
  Formula symbol = own.builder.symbol(name);
  own.sizes.resize(own.builder.signature().symbols.size(), example);
  return sizeOf(symbol);
}

Size TraceBuilder::size(const std::string &formula) const {
  return sizeOf(trace::parseSize(formula, find(tracing).builder.signature().symbols));
}

Tensor TraceBuilder::input(DType dtype, const Shape &shape, bool is_scalar) const {
  Tracing &own = find(tracing);
  trace::Shape sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), formulaOf);
  for (const Formula &size : sizes)
    if (!size.isConstant() && !runtime::symbolOf(size))
      throw Error("an input's size is fixed or a symbol, not " +
                  size.str(own.builder.signature().symbols));
  own.parameters.push_back(
      own.builder.input({inputName(own.parameters.size()), dtype, std::move(sizes), is_scalar}));
  ValueRef value = makeValue(own.builder.node(own.parameters.back()));
  value->tracing = own.id;
  return tensorOf(std::move(value));
}

} // namespace solder
