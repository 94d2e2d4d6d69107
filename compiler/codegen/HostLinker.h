#pragma once

#include "runtime/host/Image.h"

namespace solder::codegen {

/// Lays out a position-independent ELF object as a flat image and resolves its relocations, so that
/// the loader has only import slots to fill. Throws `Error` for what an image can't hold.
runtime::host::Image linkHostObject(std::string_view object);

} // namespace solder::codegen
