#pragma once

#include <string>

namespace solder::runtime {

/// An NVTX range, which Nsight shows around the launches inside it. An empty label makes none.
class ProfilerRange {
public:
  explicit ProfilerRange(const std::string &label) : isOpen(!label.empty()) {
    if (isOpen)
      open(label);
  }
  ProfilerRange(const ProfilerRange &) = delete;
  ProfilerRange &operator=(const ProfilerRange &) = delete;
  ~ProfilerRange() {
    if (isOpen)
      close();
  }

private:
  static void open(const std::string &label);
  static void close();

  bool isOpen;
};

} // namespace solder::runtime
