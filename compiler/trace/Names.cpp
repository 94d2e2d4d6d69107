#include "compiler/trace/Names.h"

#include <solder/error.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>

namespace solder::trace {
namespace {

const std::map<Op, OpSyntax> &opTable() {
  // Never destroyed, since threads may still be tracing while the process exits.
  static const auto *table = new std::map<Op, OpSyntax>{
#define SOLDER_ELEMENTWISE(name, arity, rule, body) {Op::name, {#name, arity}},
#include "compiler/trace/Elementwise.def"
      {Op::astype, {"astype", 1, {"dtype"}, 1}},
      {Op::input, {"input"}},
      {Op::constant, {"constant"}},
      {Op::full, {"full", 0, {"shape", "value", "dtype"}, 2}},
      {Op::arange, {"arange", 0, {"stop", "dtype"}, 1}},
      {Op::reshape, {"reshape", 1, {"shape"}, 1}},
      {Op::permute_dims, {"permute_dims", 1, {"axes"}, 1}},
      {Op::broadcast_to, {"broadcast_to", 1, {"shape"}, 1}},
      {Op::flip, {"flip", 1, {"axes"}}},
      {Op::slice, {"slice", 1, {"axis", "start", "stop", "step"}, 1}},
      {Op::pad, {"pad", 1, {"axis", "before", "after", "value"}, 1}},
      {Op::concat, {"concat", OpSyntax::kAnyArity, {"axis"}, 1}},
      {Op::take, {"take", 2, {"axis"}, 1}},
      {Op::take_along_axis, {"take_along_axis", 2, {"axis"}, 1}},
      {Op::sum, {"sum", 1, {"axes", "keepdims"}}},
      {Op::mean, {"mean", 1, {"axes", "keepdims"}}},
      {Op::prod, {"prod", 1, {"axes", "keepdims"}}},
      {Op::max, {"max", 1, {"axes", "keepdims"}}},
      {Op::min, {"min", 1, {"axes", "keepdims"}}},
      {Op::max_abs, {"max_abs", 1, {"axes", "keepdims"}}},
      {Op::any, {"any", 1, {"axes", "keepdims"}}},
      {Op::all, {"all", 1, {"axes", "keepdims"}}},
      {Op::logsumexp, {"logsumexp", 1, {"axes", "keepdims"}}},
      {Op::var, {"var", 1, {"axes", "keepdims", "correction"}}},
      {Op::argmax, {"argmax", 1, {"axis", "keepdims"}, 1}},
      {Op::argmin, {"argmin", 1, {"axis", "keepdims"}, 1}},
  };
  return *table;
}

/// Other libraries' names for ops, where the spelling alone would suggest nothing or mislead.
constexpr std::pair<std::string_view, std::string_view> kForeignOpNames[] = {
    {"sub", "subtract"},
    {"mul", "multiply"},
    {"div", "divide"},
    {"neg", "negative"},
    {"cat", "concat"},
    {"concatenate", "concat"},
    {"amax", "max"},
    {"amin", "min"},
    {"clamp", "clip"},
    {"cast", "astype"},
    {"power", "pow"},
    {"transpose", "permute_dims"},
    {"select", "where"},
    {"mod", "remainder"},
    {"permute", "permute_dims"},
    {"expand", "broadcast_to"},
    {"gather", "take_along_axis"}};

/// Indexed by `DType`.
constexpr std::string_view kLongDTypeNames[] = {
    "boolean", "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
    "uint32",  "uint64", "float16", "bfloat16", "float32", "float64"};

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
  for (auto [foreign, ours] : kForeignOpNames)
    meant = foreign == name ? ours : meant;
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
  if (bare == "half" || bare == "double")
    return bare == "half" ? DType::f16 : DType::f64;

  std::vector<std::string_view> names;
  std::string list;
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (bare == kDTypes[i].name || bare == kLongDTypeNames[i])
      return DType(i);
    names.insert(names.end(), {kDTypes[i].name, kLongDTypeNames[i]});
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
  std::string result = "'";
  for (unsigned char c : text.substr(0, length)) {
    if (c < ' ' || c == 0x7f)
      result += {'\\', 'x', "01234567"[c >> 4], "0123456789abcdef"[c & 15]};
    else
      result += char(c);
  }
  return result + (length < text.size() ? "...'" : "'");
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
