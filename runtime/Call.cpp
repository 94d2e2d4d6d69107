#include "runtime/Call.h"
#include "runtime/exec/Shapes.h"

#include <solder/error.h>

namespace solder::runtime {

std::vector<int64_t> evaluateShape(const Parameter &parameter, std::span<const int64_t> sizes) {
  std::vector<int64_t> shape;
  shape.reserve(parameter.shape.size());
  for (const Formula &dimension : parameter.shape)
    shape.push_back(dimension.evaluate(sizes).value_or(-1));
  if (!elementCount(shape))
    throw Error("with these sizes '" + parameter.name +
                "' would have a negative size or too many elements");
  return shape;
}

} // namespace solder::runtime
