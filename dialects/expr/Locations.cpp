#include "dialects/expr/Locations.h"

#include "dialects/expr/ExprOps.h"

using namespace mlir;

namespace solder::expr {

Location locationOfNode(MLIRContext *context, int id, StringRef name, StringRef file,
                        unsigned line) {
  Location place = UnknownLoc::get(context);
  if (!file.empty())
    place = FileLineColLoc::get(context, file, line, 0);
  if (!name.empty())
    place = NameLoc::get(StringAttr::get(context, name), place);
  return FusedLoc::get(context, place, NodeAttr::get(context, id));
}

void forEachNode(Location location, function_ref<void(int)> visit) {
  location->walk([&](Location part) {
    if (auto node = dyn_cast<FusedLocWith<NodeAttr>>(part))
      visit(node.getMetadata().getId());
    return WalkResult::advance();
  });
}

} // namespace solder::expr
