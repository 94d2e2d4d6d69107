#include "compiler/trace/Names.h"

#include "compiler/trace/Wording.h"

#include <solder/each.h>
#include <solder/error.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>

namespace solder::trace {
namespace {

/// How a trace holds one kind of parameter.
struct Parameter {
  enum Form : uint8_t { argument, arguments, required, optional, absent } form;
  std::string_view key;
  Field field;
};

namespace parameters {
#define SOLDER_PARAMETER(kind, type, python, startsKeywords, extents, form, key, field)            \
  constexpr Parameter kind{Parameter::form, key, Field::field}; // NOLINT(*-naming)
#include <solder/parameters.def>
} // namespace parameters

OpSyntax syntaxFrom(std::string_view name, int results, std::initializer_list<Parameter> list) {
  OpSyntax syntax{.name = name, .results = results};
  for (auto [form, key, field] : list) {
    if (form == Parameter::argument)
      syntax.arity += syntax.arity == OpSyntax::kAnyArity ? 0 : 1;
    else if (form == Parameter::arguments)
      syntax.arity = OpSyntax::kAnyArity;
    else if (form != Parameter::absent)
      syntax.attributes.push_back({key, form == Parameter::required, field});
  }
  return syntax;
}

const std::map<Op, OpSyntax> &opTable() {
  // Never destroyed, since threads may still be tracing while the process exits.
  static const auto *table = new std::map<Op, OpSyntax>{
#define SOLDER_ELEMENTWISE(name, summary, arity, ...) {Op::name, {#name, arity}},
#include <solder/elementwise.def>
#define SOLDER_KIND(kind, preset) parameters::kind
#define SOLDER_OP(name, summary, family, rule, role, reach, results, ...)                          \
  {Op::name, syntaxFrom(#name, results, {SOLDER_EACH(SOLDER_KIND, __VA_ARGS__)})},
#include <solder/ops.def>
      {Op::input, {"input"}},
      {Op::constant, {"constant"}},
  };
  return *table;
}

constexpr std::pair<std::string_view, Op> kForeignNames[] = {
#define SOLDER_ELEMENTWISE(...)
#define SOLDER_FOREIGN_NAME(foreign, name) {foreign, Op::name},
#include <solder/elementwise.def>
#define SOLDER_OP(...)
#define SOLDER_FOREIGN_NAME(foreign, name) {foreign, Op::name},
#include <solder/ops.def>
};

std::string lowercase(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

constexpr size_t kLongestQuote = 64;

} // namespace

const OpSyntax &syntaxOf(Op op) { return opTable().at(op); }

Op opNamed(std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto &[op, syntax] : opTable()) {
    if (op == Op::input || op == Op::constant)
      continue;
    if (syntax.name == name)
      return op;
    names.push_back(syntax.name);
  }
  std::string_view meant = name;
  for (auto [foreign, ours] : kForeignNames)
    meant = foreign == name ? nameOf(ours) : meant;
  throw Error("unknown op " + quote(name) + suggest(meant, names));
}

DType dtypeNamed(std::string_view name) {
  std::string lower = lowercase(name);
  std::string_view bare = lower;
  for (std::string_view prefix : {"torch.", "numpy.", "np.", "jnp."})
    if (bare.starts_with(prefix))
      bare.remove_prefix(prefix.size());
  if (bare.starts_with("fp") && bare.size() == 4)
    bare = lower = "f" + std::string(bare.substr(2));
  if (bare == "boolean")
    return DType::boolean;
  if (bare == "half" || bare == "double")
    return bare == "half" ? DType::f16 : DType::f64;

  std::vector<std::string_view> names;
  std::string list;
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (bare == kDTypes[i].name || bare == kDTypes[i].longName)
      return DType(i);
    names.insert(names.end(), {kDTypes[i].name, kDTypes[i].longName});
    list += (i == 0 ? "" : " ") + std::string(kDTypes[i].name);
  }
  // "float" and "int" have different widths in NumPy and PyTorch, so neither is guessed.
  bool lacksWidth = bare == "float" || bare == "int";
  throw Error("unknown dtype " + quote(name) + " (the dtypes are " + list + ")" +
              (lacksWidth ? "; say how many bits" : suggest(bare, names)));
}

std::string quote(std::string_view text) {
  size_t length = std::min(text.size(), kLongestQuote);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80)
    --length; // Don't cut a UTF-8 sequence.
  return "'" + printable(text.substr(0, length)) + (length < text.size() ? "...'" : "'");
}

std::string suggest(std::string_view word, std::span<const std::string_view> choices) {
  if (word.size() > kLongestQuote)
    return "";
  std::string lower = lowercase(word);
  std::optional<std::string_view> nearest;
  size_t least = word.size() < 3 ? 2 : word.size() / 4 + 3;
  least = std::min(least, std::max<size_t>(word.size(), 1));
  for (std::string_view choice : choices) {
    if (choice.size() >= word.size() + least)
      continue;
    if (size_t distance = editDistance(lower, lowercase(choice)); distance < least) {
      least = distance;
      nearest = choice;
    }
  }
  return nearest ? "; did you mean " + quote(*nearest) + "?" : "";
}

} // namespace solder::trace
