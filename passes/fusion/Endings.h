#pragma once

// Why a fusion grew no further, as `solder explain` words it.

#include <llvm/ADT/StringRef.h>

namespace solder::fusion {

inline constexpr llvm::StringLiteral
    kOtherRows = "a consumer needs the results of other rows",
    kOtherColumns = "a consumer needs a scan's or a sort's results in another order",
    kOtherShape = "a consumer's shape doesn't fit the rows and columns",
    kCycle = "joining a consumer would form a cycle through a later kernel",
    kTooLong = "it would take too long to compile, or too many parameters",
    kRecompute = "recomputing a shared value costs more than storing it",
    kTranspose = "a consumer transposes, which is faster on its own",
    kShortRuns = "its rows are broken into runs too short to write",
    kSetting = "the settings keep its consumers apart",
    kPacked = "a slice that is read many times is packed first",
    kLongRows = "a scan or a sort takes all the work on its rows",
    kScattered = "a scatter has to wait for it", kMaterialized = "the program materializes a value",
    kOutputs = "only outputs remain";

} // namespace solder::fusion
