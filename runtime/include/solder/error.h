#pragma once

#include <solder/export.h>

#include <stdexcept>

namespace solder {

/// What Solder throws. The message names the cause, and the library stays usable.
class SOLDER_API Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace solder
