#include "compiler/trace/Builder.h"
#include "compiler/trace/Json.h"
#include "compiler/trace/JsonDocument.h"
#include "compiler/trace/Limits.h"

#include <solder/error.h>

#include <charconv>
#include <cmath>
#include <map>

namespace solder::trace {
namespace {

using nlohmann::json;

/// Runs `body`, and puts `place()` before the message of what it throws.
template <typename Place, typename Body> auto within(const Place &place, const Body &body) {
  try {
    return body();
  } catch (const Error &error) {
    throw Error(place() + ": " + error.what());
  }
}

[[noreturn]] void expected(const std::string &what, const json &value) {
  std::string found = value.is_array()    ? "a list"
                      : value.is_object() ? "an object"
                      : value.is_string() ? quote(value.get_ref<const std::string &>())
                                          : value.dump();
  throw Error("expected " + what + ", not " + found);
}

const json &listOf(const json &value) {
  if (!value.is_array())
    expected("a list", value);
  return value;
}

/// A file's or a scope's path has no limit, since recording takes any.
std::string_view pathIn(const json &value) {
  if (!value.is_string() || value.get_ref<const std::string &>().empty())
    expected("a name", value);
  return value.get_ref<const std::string &>();
}

std::string_view nameIn(const json &value) {
  const std::string_view name = pathIn(value);
  if (name.size() > kMaxNameBytes)
    throw Error(quote(name) + " is longer than the limit of " + std::to_string(kMaxNameBytes));
  return name;
}

bool booleanIn(const json &value) {
  if (!value.is_boolean())
    expected("true or false", value);
  return value.get<bool>();
}

int64_t integerIn(const json &value) {
  if (value.is_number_unsigned())
    return int64_t(std::min<uint64_t>(value.get<uint64_t>(), INT64_MAX));
  if (value.is_number_integer())
    return value.get<int64_t>();
  double number = value.is_number() ? value.get<double>() : NAN;
  if (number != std::trunc(number) || std::abs(number) > 0x1p53)
    expected("an integer", value);
  return int64_t(number);
}

std::vector<int64_t> integersIn(const json &value) {
  std::vector<int64_t> integers;
  std::ranges::transform(listOf(value), std::back_inserter(integers), integerIn);
  return integers;
}

/// A `tensordot`'s axes.
void readPairs(const json &value, Attributes &attributes) {
  if (value.is_number()) {
    attributes.pairCount = integerIn(value);
    return;
  }
  if (!value.is_array() || value.size() != 2)
    expected("a count, or a list of axes for each of the two arguments", value);
  attributes.axes = integersIn(value[0]);
  attributes.partnerAxes = integersIn(value[1]);
}

std::optional<double> nonFiniteNamed(std::string_view name) {
  if (name == "inf" || name == "-inf")
    return name == "inf" ? INFINITY : -INFINITY;
  return name == "nan" ? std::optional<double>(NAN) : std::nullopt;
}

Scalar scalarIn(const json &value) {
  if (value.is_boolean())
    return value.get<bool>();
  if (value.is_number_unsigned())
    return constantNode(value.get<uint64_t>()).value;
  if (value.is_number())
    return value.is_number_float() ? Scalar(value.get<double>()) : value.get<int64_t>();
  if (auto special = nonFiniteNamed(value.is_string() ? nameIn(value) : ""))
    return *special;
  expected(R"(a number, true, false, "inf", "-inf" or "nan")", value);
}

/// The name of each of an op's results; empty for one that is left out.
std::vector<std::string_view> resultNames(const json &value, size_t count) {
  if (count == 1 && !value.is_array())
    return {nameIn(value)};
  if (!value.is_array() || value.size() != count)
    expected("a list of " + std::to_string(count) + " names or nulls, one for each result", value);
  std::vector<std::string_view> names;
  for (const json &name : value)
    names.push_back(name.is_null() ? "" : nameIn(name));
  return names;
}

/// "model.py:12", or a file alone.
Origin sourceIn(const json &value) {
  std::string_view text = pathIn(value);
  size_t colon = text.rfind(':');
  unsigned line = 0;
  if (colon != std::string_view::npos) {
    auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), line);
    if (error == std::errc() && end == text.end() && line > 0 && colon > 0)
      return {.file = std::string(text.substr(0, colon)), .line = line};
  }
  return {.file = std::string(text)};
}

/// Reads `object[key]`, which must be there.
template <typename Read> auto field(const json &object, std::string_view key, const Read &read) {
  if (!object.is_object())
    expected("an object", object);
  auto found = object.find(key);
  if (found != object.end())
    return within([&] { return quote(key); }, [&] { return read(*found); });
  for (const auto &item : object.items())
    if (!suggest(item.key(), {&key, 1}).empty())
      throw Error(quote(key) + " is missing; is " + quote(item.key()) + " a misspelling of it?");
  throw Error(quote(key) + " is missing");
}

/// A misspelled key must not silently leave a default in force.
void refuseOtherKeys(const json &object, std::span<const std::string_view> known) {
  for (const auto &item : object.items()) {
    if (item.key() == "comment" || std::ranges::count(known, item.key()) != 0)
      continue;
    std::string list;
    for (std::string_view key : known)
      list += (list.empty() ? "" : ", ") + std::string(key);
    throw Error("unknown key " + quote(item.key()) + " (the keys here are " + list + ")" +
                suggest(item.key(), known));
  }
}

class Reader {
public:
  Trace read(const json &file) {
    if (int64_t version = field(file, "version", integerIn); version != 1)
      throw Error("the trace has version " + std::to_string(version) +
                  ", and this Solder reads version 1");
    readEach(file, "inputs", "name", &Reader::readInput);
    readEach(file, "ops", "out", &Reader::readOp);
    readEach(file, "outputs", "", &Reader::readOutput);
    return builder.finish();
  }

private:
  void readEach(const json &file, const std::string &key, std::string_view label,
                void (Reader::*readOne)(const json &)) {
    const json &list = *field(file, key, [](const json &value) { return &listOf(value); });
    for (size_t i = 0; i < list.size(); ++i) {
      auto place = [&] {
        auto name = list[i].find(label);
        bool isNamed = name != list[i].end() && name->is_string();
        return key + "[" + std::to_string(i) + "]" +
               (isNamed ? " (" + quote(name->get_ref<const std::string &>()) + ")" : "");
      };
      within(place, [&] { (this->*readOne)(list[i]); });
    }
  }

  void readInput(const json &entry) {
    std::string_view name = field(entry, "name", nameIn);
    constexpr std::string_view kKeys[] = {"name", "dtype", "shape", "scalar"};
    refuseOtherKeys(entry, kKeys);
    runtime::Parameter parameter{std::string(name)};
    parameter.dtype = field(entry, "dtype", [](const json &x) { return dtypeNamed(nameIn(x)); });
    parameter.isScalar = entry.contains("scalar") && field(entry, "scalar", booleanIn);
    field(entry, "shape", [&](const json &shape) {
      for (const json &size : listOf(shape))
        parameter.shape.push_back(inputSize(size));
    });
    builder.locate(std::make_shared<const Origin>(Origin{.name = parameter.name}));
    define(name, builder.input(std::move(parameter)));
  }

  Formula inputSize(const json &size) {
    if (size.is_null() || size == -1)
      throw Error("a size that varies needs a name, such as \"n\"");
    if (!size.is_string())
      return integerIn(size);
    std::string_view name = nameIn(size);
    bool isNumber = name.find_first_not_of("0123456789") == std::string_view::npos;
    return isNumber ? parseSize(name, {}) : builder.symbol(std::string(name));
  }

  void readOp(const json &entry) {
    Op op = opNamed(field(entry, "op", nameIn));
    const OpSyntax &syntax = syntaxOf(op);
    Origin origin = entry.contains("source") ? field(entry, "source", sourceIn) : Origin();
    if (entry.contains("scope"))
      origin.scope = field(entry, "scope", pathIn);
    std::vector<NodeId> args;
    Attributes attributes;
    within([&] { return std::string(syntax.name); },
           [&] {
             std::vector<std::string_view> keys;
             for (const OpSyntax::Attribute &attribute : syntax.attributes)
               keys.push_back(attribute.key);
             keys.insert(keys.end(), {"out", "op", "args", "source", "scope"});
             refuseOtherKeys(entry, keys);
             if (syntax.arity != 0 || entry.contains("args"))
               args = field(entry, "args", [&](const json &list) { return arguments(list); });
             attributes = readAttributes(entry, op);
           });
    auto namesIn = [&](const json &out) {
      return resultNames(out, syntax.resultsFor(args.size()));
    };
    for (std::string_view name : field(entry, "out", namesIn)) {
      if (!name.empty()) {
        origin.name = name;
        builder.locate(std::make_shared<const Origin>(origin));
        define(name, builder.add(op, args, attributes));
      }
      ++attributes.result;
    }
  }

  std::vector<NodeId> arguments(const json &list) {
    std::vector<NodeId> args;
    for (const json &arg : listOf(list)) {
      bool isName = arg.is_string() && !nonFiniteNamed(nameIn(arg));
      args.push_back(isName ? lookUp(nameIn(arg)) : builder.constant(scalarIn(arg)));
    }
    return args;
  }

  Attributes readAttributes(const json &entry, Op op) const {
    Attributes attributes;
    for (const OpSyntax::Attribute &each : syntaxOf(op).attributes)
      if (each.isRequired || (entry.contains(each.key) && !entry[each.key].is_null()))
        field(entry, each.key,
              [&](const json &value) { readAttribute(each.field, value, attributes); });
    return attributes;
  }

  void readAttribute(Field which, const json &value, Attributes &attributes) const {
    switch (which) {
    case Field::axis:
    case Field::axes:
      attributes.axes = which == Field::axis || value.is_number() ? std::vector{integerIn(value)}
                                                                  : integersIn(value);
      break;
    case Field::pairs:
      readPairs(value, attributes);
      break;
    case Field::shape:
      for (const json &size : listOf(value))
        attributes.shape.push_back(sizeIn(size));
      break;
    case Field::keepdims:
      attributes.keepdims = booleanIn(value);
      break;
    case Field::reverse:
      attributes.reverse = booleanIn(value);
      break;
    case Field::includeInitial:
      attributes.includeInitial = booleanIn(value);
      break;
    case Field::anyOrder:
      attributes.anyOrder = booleanIn(value);
      break;
    case Field::start:
      attributes.start = sizeIn(value);
      break;
    case Field::stop:
      attributes.stop = sizeIn(value);
      break;
    case Field::before:
      attributes.before = sizeIn(value);
      break;
    case Field::after:
      attributes.after = sizeIn(value);
      break;
    case Field::step:
      attributes.step = integerIn(value);
      break;
    case Field::dilation:
      attributes.dilation = integerIn(value);
      break;
    case Field::stream:
      attributes.value = integerIn(value);
      break;
    case Field::value:
      attributes.value = scalarIn(value);
      break;
    case Field::dtype:
      attributes.dtype = dtypeNamed(nameIn(value));
      break;
    case Field::choice:
      attributes.choice = nameIn(value);
      break;
    case Field::none:
      break;
    }
  }

  Formula sizeIn(const json &value) const {
    return value.is_string() ? parseSize(nameIn(value), builder.signature().symbols)
                             : integerIn(value);
  }

  void readOutput(const json &entry) {
    builder.output(lookUp(nameIn(entry)), std::string(nameIn(entry)));
  }

  void define(std::string_view name, NodeId id) {
    if (nonFiniteNamed(name))
      throw Error(quote(name) + " is a number, and can't be a name");
    if (!ids.emplace(name, id).second)
      throw Error("the name " + quote(name) + " is already taken; each value needs its own");
  }

  NodeId lookUp(std::string_view name) const {
    if (auto found = ids.find(name); found != ids.end())
      return found->second;
    std::vector<std::string_view> names;
    for (const auto &[known, id] : ids)
      names.push_back(known);
    names.insert(names.end(), {"inf", "-inf", "nan"});
    throw Error("no input or earlier op is called " + quote(name) + suggest(name, names));
  }

  Builder builder;
  std::map<std::string_view, NodeId> ids;
};

} // namespace

Trace load(std::string_view text) {
  if (text.size() > kMaxJsonBytes)
    throw Error("the trace is larger than the limit of " + std::to_string(kMaxJsonBytes >> 20) +
                " MiB");
  return Reader().read(JsonDocument(text, "the trace", JsonDocument::Losses::refuse).root());
}

} // namespace solder::trace
