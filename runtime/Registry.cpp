// Devices by name.

#include "runtime/Mutex.h"
#include "runtime/cuda/Cuda.h"

#include <solder/error.h>

#include <charconv>
#include <cstdlib>
#include <map>

namespace solder::runtime {
namespace {

/// Devices are never destroyed: the host's static objects may use them while it exits.
Device &findOrCreate(const std::string &name,
                     const std::function<std::unique_ptr<Device>()> &create) {
  static auto *mutex = new Mutex;
  static auto *devices = new std::map<std::string, std::unique_ptr<Device>>;
  std::lock_guard lock(*mutex);
  if (auto found = devices->find(name); found != devices->end())
    return *found->second;
  return *devices->emplace(name, create()).first->second;
}

std::optional<int> cudaIndex(std::string_view name) {
  if (name == "cuda")
    return 0;
  if (!name.starts_with("cuda:"))
    return std::nullopt;
  name.remove_prefix(5);
  int index = 0;
  auto [end, error] = std::from_chars(name.begin(), name.end(), index);
  return error == std::errc() && end == name.end() && index >= 0 ? std::optional(index)
                                                                 : std::nullopt;
}

} // namespace

Device &Device::named(std::string_view name) {
  if (name.empty())
    return preferred();
  if (name == "cpu")
    return findOrCreate("cpu", createCpuDevice);
  if (name == "cuda-sim")
    return findOrCreate("cuda-sim", createSimDevice);
  if (auto index = cudaIndex(name))
    return findOrCreate("cuda:" + std::to_string(*index),
                        [&] { return cuda::createDevice(*index); });
  throw Error("unknown device '" + std::string(name) +
              "'; the devices are cuda, cuda:N, cpu and cuda-sim");
}

Device &Device::preferred() {
  if (const char *name = std::getenv("SOLDER_DEVICE"); name && *name)
    return named(name);
  static Device &first = named(present().front());
  return first;
}

Device &Device::holding(const void *managed) {
  return named("cuda:" + std::to_string(cuda::indexHolding(managed)));
}

std::vector<std::string> Device::present() {
  std::vector<std::string> names;
  for (int index : cuda::usableDevices())
    names.push_back("cuda:" + std::to_string(index));
  names.insert(names.end(), {"cpu", "cuda-sim"});
  return names;
}

} // namespace solder::runtime
