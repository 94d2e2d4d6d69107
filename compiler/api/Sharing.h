#pragma once

// Equal shapes and attributes that a thread records close together share their memory, so that most
// ops allocate neither.

#include "compiler/trace/Rules.h"

namespace solder::detail {

/// Null for rank 0.
using ShapeRef = std::shared_ptr<const trace::Shape>;
using AttributesRef = std::shared_ptr<const trace::Attributes>;

ShapeRef share(const trace::Shape &shape);
ShapeRef share(std::span<const int64_t> sizes);
AttributesRef share(trace::Attributes &&attributes);

/// Whether the shape is fixed at these sizes.
bool hasSizes(const trace::Shape &shape, std::span<const int64_t> sizes);

} // namespace solder::detail
