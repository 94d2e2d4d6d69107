#pragma once

#include "dialects/expr/ExprOps.h"

namespace solder::fusion {

/// A fusion's iteration space.
struct Space {
  Formula rows, columns;
  Formula row() const { return Formula::variable(expr::FusionOp::kRow, rows); }
  Formula column() const { return Formula::variable(expr::FusionOp::kColumn, columns); }
  bool operator==(const Space &) const = default;
};

/// Lays a tensor over `space`, one element to a point, such that each element falls in the row
/// that `row` (a formula of its index) names. Gives the index as formulas of the row and column.
std::optional<expr::Formulas> place(const expr::Formulas &shape, const Formula &row,
                                    const Space &space);

/// Whether a variable is divided in `formula`, as where a reshape splits an axis.
bool hasQuotient(const Formula &formula);

Formula addressOf(const expr::Formulas &index, const expr::Formulas &strides);

} // namespace solder::fusion
