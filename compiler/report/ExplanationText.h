#pragma once

// An explanation as text for people.

#include "compiler/report/Explanation.h"

namespace solder::report {

/// What the APIs give.
std::string briefText(const Explanation &explanation, Candidates candidates = Candidates::hidden);
/// What the command prints. It adds totals, each launch's grid and the tuning keys.
std::string fullText(const Explanation &explanation, Candidates candidates);

/// As "reads 8 MB, writes 4 MB".
std::string trafficText(int64_t read, int64_t written);
/// As "64 blocks of 128 threads, 32 B shared". `blocks` is a number or a formula.
std::string gridText(const runtime::Launch &launch, const std::string &blocks,
                     const runtime::Target &target);

} // namespace solder::report
