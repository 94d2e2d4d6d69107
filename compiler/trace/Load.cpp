#include "compiler/trace/Builder.h"
#include "compiler/trace/Json.h"
#include "compiler/trace/Limits.h"

#include <nlohmann/json.hpp>
#include <solder/error.h>

#include <cmath>
#include <set>

namespace solder::trace {
namespace {

using nlohmann::json;

/// Refuses what the JSON library would accept at great cost or with a silent loss.
class Screen final : public json::json_sax_t {
public:
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(int64_t) override { return true; }
  bool number_unsigned(uint64_t) override { return true; }
  bool string(std::string &) override { return true; }
  bool binary(json::binary_t &) override { return true; }
  bool number_float(double, const std::string &text) override {
    if (text.find_first_not_of("-0123456789") == std::string::npos)
      throw Error("the integer " + quote(text) + " doesn't fit 64 bits; for a float, add '.0'");
    return true;
  }
  bool start_object(size_t) override {
    if (keys.size() == kMaxJsonDepth)
      throw Error("the trace nests deeper than the limit of " + std::to_string(kMaxJsonDepth));
    keys.emplace_back();
    return true;
  }
  bool key(std::string &name) override {
    if (!keys.back().insert(name).second)
      throw Error("an object of the trace has the key " + quote(name) + " twice");
    return true;
  }
  bool end_object() override {
    keys.pop_back();
    return true;
  }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }
  bool parse_error(size_t, const std::string &token, const json::exception &error) override {
    std::string_view why = error.what();
    why.remove_prefix(why.find(' ') + 1); // The library's error number.
    bool isBareFloat = token.ends_with('N') || token.ends_with('I');
    throw Error("the trace is not valid JSON in UTF-8: " + asciiOnly(why.substr(0, 300)) +
                (isBareFloat ? R"(; write infinities and NaN as "inf", "-inf" and "nan")" : ""));
  }

private:
  /// The library quotes the bytes that it refused, which may not be text.
  static std::string asciiOnly(std::string_view text) {
    std::string result(text);
    std::ranges::replace_if(result, [](unsigned char c) { return c >= 0x80; }, '?');
    return result;
  }

  std::vector<std::set<std::string>> keys;
};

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

std::string_view nameIn(const json &value) {
  if (!value.is_string() || value.get_ref<const std::string &>().empty())
    expected("a name", value);
  std::string_view name = value.get_ref<const std::string &>();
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
    std::string_view name = field(entry, "out", nameIn);
    Op op = opNamed(field(entry, "op", nameIn));
    const OpSyntax &syntax = syntaxOf(op);
    std::vector<NodeId> args;
    Attributes attributes;
    within([&] { return std::string(syntax.name); },
           [&] {
             std::vector<std::string_view> keys = syntax.attributes;
             keys.insert(keys.end(), {"out", "op", "args"});
             refuseOtherKeys(entry, keys);
             if (syntax.arity != 0 || entry.contains("args"))
               args = field(entry, "args", [&](const json &list) { return arguments(list); });
             attributes = readAttributes(entry, syntax);
           });
    define(name, builder.add(op, std::move(args), attributes));
  }

  std::vector<NodeId> arguments(const json &list) {
    std::vector<NodeId> args;
    for (const json &arg : listOf(list)) {
      bool isName = arg.is_string() && !nonFiniteNamed(nameIn(arg));
      args.push_back(isName ? lookUp(nameIn(arg)) : builder.constant(scalarIn(arg)));
    }
    return args;
  }

  Attributes readAttributes(const json &entry, const OpSyntax &syntax) const {
    Attributes attributes;
    for (size_t i = 0; i < syntax.attributes.size(); ++i) {
      std::string_view key = syntax.attributes[i];
      if (i < syntax.required || (entry.contains(key) && !entry[key].is_null()))
        field(entry, key, [&](const json &value) { readAttribute(key, value, attributes); });
    }
    return attributes;
  }

  void readAttribute(std::string_view key, const json &value, Attributes &attributes) const {
    if (key == "axis" || (key == "axes" && value.is_number())) {
      attributes.axes = std::vector{integerIn(value)};
    } else if (key == "axes") {
      std::ranges::transform(listOf(value), std::back_inserter(attributes.axes.emplace()),
                             integerIn);
    } else if (key == "shape") {
      for (const json &size : listOf(value))
        attributes.shape.push_back(sizeIn(size));
    } else if (key == "keepdims") {
      attributes.keepdims = booleanIn(value);
    } else if (key == "start" || key == "stop") {
      (key == "start" ? attributes.start : attributes.stop) = sizeIn(value);
    } else if (key == "before" || key == "after") {
      (key == "before" ? attributes.before : attributes.after) = sizeIn(value);
    } else if (key == "step") {
      attributes.step = integerIn(value);
    } else if (key == "dtype") {
      attributes.dtype = dtypeNamed(nameIn(value));
    } else {
      attributes.value = scalarIn(value);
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
  Screen screen;
  json::sax_parse(text, static_cast<json::json_sax_t *>(&screen), json::input_format_t::json,
                  /*strict=*/true, /*ignore_comments=*/true);
  return Reader().read(
      json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true));
}

} // namespace solder::trace
