#include "compiler/jit/PlanCache.h"
#include "compiler/jit/Options.h"
#include "runtime/file/Archive.h"

#include <bit>
#include <list>

namespace solder::jit {
namespace {

constexpr size_t kMaxFamilies = 1024, kMaxKeyBytes = size_t(64) << 20;

/// By its bits, so that 0.0 and -0.0 differ and a NaN equals itself.
void writeScalar(runtime::Writer &writer, const trace::Scalar &scalar) {
  writer(scalar.index());
  std::visit(
      [&]<typename T>(T value) {
        if constexpr (std::is_floating_point_v<T>)
          writer(std::bit_cast<int64_t>(value));
        else
          writer(value);
      },
      scalar);
}

/// Leaves out names and messages, which don't change the code.
void writeTrace(runtime::Writer &writer, const trace::Trace &trace) {
  const runtime::Signature &signature = trace.signature;
  writer(signature.symbols.size(), signature.inputs.size(), signature.outputs.size(),
         signature.checks.size(), trace.nodes.size(), trace.outputs);
  for (const auto *parameters : {&signature.inputs, &signature.outputs})
    for (const runtime::Parameter &parameter : *parameters)
      writer(int(parameter.dtype), parameter.shape, parameter.isScalar);
  for (const runtime::SizeCheck &check : signature.checks)
    writer(check.lhs, int(check.relation), check.rhs);
  for (const trace::Node &node : trace.nodes) {
    // Naming every field makes a new one an error here.
    const auto &[op, dtype, operandType, isWeak, shape, args, axes, start, step, value] = node;
    writer(int(op), int(dtype), int(operandType), isWeak, shape, args, axes, start, step);
    writeScalar(writer, value);
  }
}

class Cache {
public:
  static Cache &instance() {
    static auto *cache = new Cache; // Never destroyed: at exit the driver may be gone.
    return *cache;
  }

  std::shared_ptr<Family> get(const runtime::Device &device, std::string key) {
    std::list<Entry> evicted; // Unloading waits for the device, so it happens after the unlock.
    std::lock_guard lock(mutex);
    if (auto found = index.find({&device, key}); found != index.end()) {
      recent.splice(recent.begin(), recent, found->second);
      return recent.front().family;
    }
    std::shared_ptr<Family> family(new Family{std::move(key), runtime::PlanList()});
    std::list<Entry> added = {{&device, family}};
    index.emplace(added.front().id(), added.begin());
    recent.splice(recent.begin(), added);
    keyBytes += family->key.size();
    while (recent.size() > kMaxFamilies || (keyBytes > kMaxKeyBytes && recent.size() > 1))
      evictOldest(evicted);
    return family;
  }

  void clear() {
    std::list<Entry> evicted;
    std::lock_guard lock(mutex);
    while (!recent.empty())
      evictOldest(evicted);
  }

private:
  using Id = std::pair<const runtime::Device *, std::string_view>;
  struct Hash {
    size_t operator()(const Id &id) const { return std::hash<std::string_view>()(id.second); }
  };
  struct Entry {
    const runtime::Device *device;
    std::shared_ptr<Family> family;
    Id id() const { return {device, family->key}; }
  };

  void evictOldest(std::list<Entry> &evicted) {
    index.erase(recent.back().id());
    keyBytes -= recent.back().family->key.size();
    evicted.splice(evicted.end(), recent, std::prev(recent.end()));
  }

  std::mutex mutex;
  std::list<Entry> recent;
  std::unordered_map<Id, std::list<Entry>::iterator, Hash> index;
  size_t keyBytes = 0;
};

} // namespace

std::shared_ptr<Family> familyOf(const trace::Trace &trace, const runtime::Device &device,
                                 const CompileOptions &options, const std::string &variant) {
  runtime::Writer writer;
  writer(device.target(), formatOptions(options), variant);
  writeTrace(writer, trace);
  return Cache::instance().get(device, std::move(writer.bytes));
}

void forgetFamilies() { Cache::instance().clear(); }

} // namespace solder::jit
