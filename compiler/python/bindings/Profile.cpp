// Measurements: the kernels' times, and the process's counters.

#include "compiler/python/bindings/Casters.h"

#include <sstream>

namespace solder::python {
namespace {

nb::dict allCounters() {
  nb::dict values;
  values["compilations"] = counter(Counter::compilations);
  values["memory_hits"] = counter(Counter::memory_hits);
  values["disk_hits"] = counter(Counter::disk_hits);
  values["launches"] = counter(Counter::launches);
  values["allocations"] = counter(Counter::allocations);
  values["bytes_allocated"] = counter(Counter::bytes_allocated);
  values["bytes_in_use"] = counter(Counter::bytes_in_use);
  return values;
}

std::string tableOf(const Profile &profile) {
  std::ostringstream text;
  text << profile;
  std::string table = text.str();
  table.pop_back(); // `print` ends the line.
  return table;
}

nb::str textOf(const KernelTime &kernel) {
  return nb::str("KernelTime(name={!r}, origin={!r}, bytes={}, seconds={:.3g}, "
                 "floor_seconds={:.3g})")
      .format(kernel.name, kernel.origin, kernel.bytes, kernel.seconds, kernel.floor_seconds);
}

} // namespace

void bindProfile(nb::module_ &module) {
  nb::class_<KernelTime>(module, "KernelTime", "One launch in a `Profile`.")
      .def_ro("name", &KernelTime::name, "As `explain` and profilers show it.")
      .def_ro("origin", &KernelTime::origin, "Where its ops were written, in short.")
      .def_ro("bytes", &KernelTime::bytes, "What it reads and writes, by the compiler's count.")
      .def_ro("seconds", &KernelTime::seconds, "The median of its times.")
      .def_ro("floor_seconds", &KernelTime::floor_seconds,
              "The time that its bytes take at the speed of a copy.")
      .def("__repr__", textOf);
  nb::class_<Profile>(module, "Profile",
                      "Each kernel's time beside its floor. It prints as a table.")
      .def_ro("device", &Profile::device, "Where the kernels ran.")
      .def_ro("copy_bytes_per_second", &Profile::copy_bytes_per_second,
              "What a large copy reads and writes in a second, as measured on that device.")
      .def_ro("kernels", &Profile::kernels, "A `KernelTime` for each launch, in order.")
      .def("__repr__", tableOf);
  module.def("counters", allCounters,
             "What the process has done so far: its compilations, cache hits, launches and "
             "allocations, by name.");
}

} // namespace solder::python
