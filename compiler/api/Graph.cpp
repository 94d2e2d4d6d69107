#include "compiler/api/Graph.h"

#include "compiler/api/Extents.h"
#include "compiler/api/Numbers.h"
#include "compiler/trace/Promotion.h"

#include <algorithm>

namespace solder::detail {
namespace {

using trace::Op;

/// A longer graph's further numbers stay constants, since a kernel's parameters are limited.
constexpr int kMostScalarInputs = 64;

/// The dtype of an input that can stand for argument `position` of `user`, if there is one.
std::optional<DType> scalarTypeFor(const Value &user, size_t position) {
  const Value &number = *user.args()[position];
  // A known exponent turns a power into a few products.
  if (number.op != Op::constant || number.dtype == DType::boolean ||
      (user.op == Op::pow && position == 1))
    return std::nullopt;
  auto has = [&](DType dtype, bool isWeak) {
    return std::ranges::any_of(user.args(), [&](const ValueRef &arg) {
      return arg->dtype == dtype && arg->isWeak == isWeak;
    });
  };
  if (user.op == Op::random_bits)
    return number.dtype;
  if (user.op == Op::astype || user.isWeak)
    return has(DType::u64, /*isWeak=*/true) ? std::nullopt : std::optional(number.dtype);
  const bool isScatter = trace::isUpdate(user.op);
  if (isScatter && position + 1 < user.args().size())
    return number.dtype;
  if (!(trace::isElementwise(user.op) || isScatter || user.op == Op::searchsorted) ||
      user.operandType == DType::boolean)
    return std::nullopt;
  // Integers that are compared in f64 for the sake of a huge number need to see that number.
  if (user.operandType == DType::f64)
    return has(DType::f64, /*isWeak=*/false) ? std::optional(DType::f64) : std::nullopt;
  if (isFloat(user.operandType))
    return DType::f32;
  bool isWidened = user.dtype != DType::boolean && user.dtype != user.operandType;
  return isWidened || !trace::holds(user.operandType, number.number())
             ? std::nullopt
             : std::optional(user.operandType);
}

class KeyWriter {
public:
  std::string text;

  template <typename... T> void operator()(const T &...values) { (put(values), ...); }

private:
  template <typename T>
    requires std::is_scalar_v<T>
  void put(T value) {
    text.append(reinterpret_cast<const char *>(&value), sizeof value);
  }
  /// A size is fixed, or extents that are added up or negated.
  void put(const Formula &size) {
    put(size.constantTerm());
    put(int8_t(size.isConstant() ? 0 : size.terms().front().coefficient));
  }
  void put(const trace::Scalar &value) {
    std::visit([&](auto number) { (*this)(uint8_t(value.index()), number); }, value);
  }
  void put(const trace::Attributes &attributes) {
    // Naming every field makes a new one an error here.
    const auto &[axes, partnerAxes, pairCount, keepdims, shape, start, stop, step, dilation, before,
                 after, value, dtype, reverse, includeInitial, anyOrder, choice, result] =
        attributes;
    (*this)(axes, partnerAxes, pairCount, keepdims, shape, start, stop, step, dilation, before,
            after, value, dtype, reverse, includeInitial, anyOrder, choice, result);
  }
  template <typename T> void put(const std::optional<T> &value) {
    put(value.has_value());
    if (value)
      put(*value);
  }
  void put(const std::ranges::range auto &values) {
    put(uint32_t(values.size()));
    for (const auto &value : values)
      put(value);
  }
};

} // namespace

// The target is a second argument, which `replay` turns into the shape.
ValueRef broadcastLike(ValueRef value, const Tensor &target) {
  std::array operands = {tensorOf(std::move(value)), target};
  std::span<const int64_t> shape = handleOf(target).stored()->shape();
  return valueOf(record(Op::broadcast_to, operands,
                        share(trace::Attributes{.shape = {shape.begin(), shape.end()}})));
}

bool Graph::Entry::followsShape() const { return op == Op::broadcast_to && args.size() == 2; }

trace::NodeId addInput(trace::Builder &builder, const Stored &stored) {
  return builder.input({inputName(builder.signature().inputs.size()), stored.dtype,
                        trace::Shape(stored.shape().begin(), stored.shape().end())});
}

Graph::Graph(std::span<const ValueRef> roots, Numbers numbers) {
  constexpr size_t kTypicalValues = 32;
  entries.reserve(kTypicalValues);
  positions.reserve(kTypicalValues);
  std::lock_guard lock(Value::mutex());
  for (const ValueRef &root : roots) {
    runtime::Device *device = root->device;
    if (commonDevice && device && device != commonDevice)
      throw Error("cannot compute tensors on " + commonDevice->name() + " and " + device->name() +
                  " together");
    commonDevice = commonDevice ? commonDevice : device;
    rootPositions.push_back(visit(root));
    entries[rootPositions.back()].isRoot = true;
  }
  if (numbers == Numbers::inputs)
    liftNumbers();
  markNeededLater();
}

int Graph::visit(const ValueRef &root) {
  struct Step {
    const ValueRef *value;
    size_t nextArg = 0;
  };
  std::pmr::vector<Step> path(&memory);
  if (!positions.contains(root.get()))
    path.push_back({&root});
  while (!path.empty()) {
    const ValueRef &value = *path.back().value;
    if (size_t arg = path.back().nextArg++; arg < value->args().size()) {
      if (!positions.contains(value->args()[arg].get()))
        path.push_back({&value->args()[arg]});
      continue;
    }
    size_t count = value->args().size();
    int *args = std::pmr::polymorphic_allocator<int>(&memory).allocate(count);
    const long holders = value.use_count();
    Entry entry{.value = value,
                .op = value->isRead() ? Op::input : value->op,
                .version = value->version,
                .attributes = value->attributes,
                .otherHolders = holders,
                .args = {args, count}};
    for (const ValueRef &arg : value->args())
      --entries[*args++ = positions[arg.get()]].otherHolders;
    entry.isInCombiner =
        entry.op == Op::scan_argument ||
        (entry.op != Op::associative_scan &&
         std::ranges::any_of(entry.args, [&](int arg) { return entries[arg].isInCombiner; }));
    if (value->isRead())
      addRead(entry);
    positions[value.get()] = int(entries.size());
    entries.push_back(std::move(entry));
    path.pop_back();
  }
  return positions[root.get()];
}

void Graph::addRead(Entry &entry) {
  readList.push_back(entry.value.get());
  StoredRef stored = entry.value->source();
  for (auto [same, end] = inputsByAddress.equal_range(stored->data); same != end; ++same)
    if (inputList[same->second].stored->isSameAs(*stored))
      entry.input = same->second;
  entry.holdsInput = entry.input < 0 || inputList[entry.input].stored == stored;
  if (entry.input >= 0)
    return;
  entry.input = int(inputList.size());
  inputsByAddress.emplace(stored->data, entry.input);
  inputList.push_back({.stored = std::move(stored), .isMovable = !entry.value->device.load()});
}

void Graph::liftNumbers() {
  int lifted = 0;
  for (const Entry &user : entries) {
    for (size_t i = 0; i < user.args.size() && lifted < kMostScalarInputs && !user.isInCombiner;
         ++i) {
      if (std::optional<DType> dtype = scalarTypeFor(*user.value, i)) {
        Entry &number = entries[user.args[i]];
        number.input = int(inputList.size());
        storeElement(&inputList.emplace_back(Input{.dtype = *dtype}).bits, *dtype,
                     number.value->number());
        ++lifted;
      }
    }
  }
}

void Graph::markNeededLater() {
  for (Entry &entry : entries)
    entry.isNeededLater = false;
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    entry->isNeededLater = !entry->isRoot && (entry->isNeededLater || entry->otherHolders > 0);
    for (int arg : entry->args)
      entries[arg].isNeededLater |= entry->isNeededLater;
  }
}

std::vector<ValueRef> Graph::readsOf(const StoredRef &input) const {
  std::vector<ValueRef> values;
  for (const Entry &entry : entries)
    if (entry.input >= 0 && inputList[entry.input].stored == input)
      values.push_back(entry.value);
  return values;
}

bool Graph::isOutdated() const {
  return std::ranges::any_of(
      entries, [](const Entry &entry) { return entry.value->version != entry.version; });
}

std::vector<bool> Graph::rootsReading(Tensors tensors) const {
  std::vector<bool> reads;
  for (const Entry &entry : entries) {
    const Stored *source = entry.input < 0 ? nullptr : inputList[entry.input].stored.get();
    reads.push_back(
        source ? std::ranges::any_of(tensors,
                                     [&](const Tensor &tensor) {
                                       return handleOf(tensor).stored()->extent().meets(
                                           source->extent());
                                     })
               : std::ranges::any_of(entry.args, [&](int arg) { return bool(reads[arg]); }));
  }
  std::vector<bool> roots;
  for (int position : rootPositions)
    roots.push_back(reads[position]);
  return roots;
}

bool Graph::isNeededLater(const Value &read) const {
  auto found = positions.find(&read);
  return found == positions.end() || entries[found->second].isNeededLater;
}

std::string Graph::key(std::vector<int64_t> &extents) const {
  static const auto *placeholder = new Formula(Formula::symbol(0));
  KeyWriter write;
  write.text.reserve(32 * entries.size());
  write(rootPositions, carriedCount);
  for (const Entry &entry : entries) {
    const Value &value = *entry.value;
    write(entry.op, entry.input, entry.args);
    if (entry.op == Op::constant && entry.input < 0)
      write(value.number());
    if (entry.input >= 0)
      write(value.dtype);
    const trace::Attributes *a = entry.followsShape() ? nullptr : entry.attributes.get();
    std::optional<trace::Attributes> general;
    if (a && hasExtents(entry.op)) {
      replaceExtents(entry.op, general.emplace(*a), [&](int64_t number) {
        extents.push_back(number);
        return *placeholder;
      });
      a = &*general;
    }
    if (a)
      write(*a);
  }
  return std::move(write.text);
}

std::string Graph::places(bool ofEveryOp) const {
  KeyWriter write;
  for (const Entry &entry : entries) {
    const trace::Family family = trace::familyOf(entry.op);
    const bool takesIndices = family == trace::Family::gather || family == trace::Family::scatter ||
                              entry.op == Op::searchsorted;
    if (const trace::Origin *place = entry.value->place.get();
        place && entry.op != Op::input && (ofEveryOp || takesIndices)) {
      write(&entry - entries.data(), place->line, place->file.size());
      write.text.append(place->file).append(place->scope);
    }
  }
  return std::move(write.text);
}

void Graph::replay(trace::Builder &builder, std::span<const trace::NodeId> inputs,
                   std::span<const trace::NodeId> parameters,
                   std::span<const Formula> extents) const {
  auto attributesOf = [&, next = extents.begin()](const Entry &entry) mutable {
    trace::Attributes attributes = entry.attributes ? *entry.attributes : trace::Attributes();
    if (!extents.empty() && hasExtents(entry.op))
      replaceExtents(entry.op, attributes, [&](int64_t) { return *next++; });
    return attributes;
  };
  std::vector<trace::NodeId> ids;
  ids.reserve(entries.size());
  for (const Entry &entry : entries) {
    const Value &value = *entry.value;
    std::vector<trace::NodeId> args(entry.args.size());
    std::ranges::transform(entry.args, args.begin(), [&](int arg) { return ids[arg]; });
    builder.locate(entry.op == Op::input ? nullptr : value.place);
    if (entry.input >= 0 && entry.op == Op::input &&
        builder.node(inputs[entry.input]).dtype != value.dtype)
      ids.push_back(builder.add(Op::relabel, {inputs[entry.input]}, {.dtype = value.dtype}));
    else if (entry.input >= 0)
      ids.push_back(inputs[entry.input]);
    else if (entry.op == Op::input)
      ids.push_back(parameters[std::get<int64_t>(value.number())]);
    else if (entry.op == Op::constant)
      ids.push_back(builder.constant(value.number()));
    else if (entry.followsShape())
      ids.push_back(builder.add(entry.op, {args[0]}, {.shape = builder.node(args[1]).shape}));
    else
      ids.push_back(builder.add(entry.op, std::move(args), attributesOf(entry)));
  }
  builder.locate(nullptr);
  for (size_t i = 0; i < rootPositions.size(); ++i) {
    trace::NodeId id = ids[rootPositions[i]];
    if (i + carriedCount >= rootPositions.size() && isNarrowFloat(builder.node(id).dtype) &&
        inputUpdatedBy(rootPositions[i]) < 0)
      id = builder.add(Op::astype, {id}, {.dtype = DType::f32});
    builder.output(id, "y" + std::to_string(i));
  }
}

} // namespace solder::detail
