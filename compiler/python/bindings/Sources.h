#pragma once

#include "compiler/python/bindings/WithoutGil.h"

#include <solder/scope.h>

namespace solder::python {

/// A `WithoutGil` for a call that records ops, which keep the Python line that it was made from.
class RecordingWithoutGil {
public:
  RecordingWithoutGil();
  RecordingWithoutGil(const RecordingWithoutGil &) = delete;
  RecordingWithoutGil &operator=(const RecordingWithoutGil &) = delete;
  ~RecordingWithoutGil();

private:
  SourceLine outer;
  WithoutGil released;
};

} // namespace solder::python
