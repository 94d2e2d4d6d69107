#include "runtime/base/Formula.h"

#include <gtest/gtest.h>

#include <random>

namespace solder {
namespace {

const Formula m = Formula::symbol(0), n = Formula::symbol(1);

TEST(Formula, AnIndexThatIsJoinedAndSplitAgainCancels) {
  Formula row = Formula::variable(0, m), column = Formula::variable(1, n);
  EXPECT_EQ((row * n + column) / n, row);
  EXPECT_EQ((row * n + column) % n, column);
  Formula flat = Formula::variable(0, m * n);
  EXPECT_EQ(flat / n * n + flat % n, flat);
}

TEST(Formula, AnAxisBetweenTwoDigitsOfAnotherComesOutAgain) {
  Formula channel = Formula::variable(0, 256), place = Formula::variable(1, m * 3136);
  Formula flat = (place / 3136 * 256 + channel) * 3136 + place % 3136;
  EXPECT_EQ(flat / (256 * 3136), place / 3136);
  EXPECT_EQ(flat / 3136 % 256, channel);
  EXPECT_NE((flat + 1) / (256 * 3136), place / 3136);
}

TEST(Formula, LanesOfAVectorShareTheirQuotient) {
  Formula chunk = Formula::variable(0, 1 << 20);
  EXPECT_EQ((chunk * 8 + 7) / 4096, chunk / 512);
  EXPECT_EQ((chunk * 8 + 7) / (n * 8), chunk / n);
  EXPECT_NE((chunk * 8 + 7) / 4099, chunk * 8 / 4099);
}

TEST(Formula, ASizeIsNotCancelledAgainstADivisorThatMayBeZero) {
  EXPECT_EQ((m * n / n).evaluate(std::array<int64_t, 2>{5, 0}), 0);
}

TEST(Formula, OverflowHasNoValue) {
  EXPECT_EQ((m * n).evaluate(std::array<int64_t, 2>{INT64_MAX, 2}), std::nullopt);
}

TEST(Formula, MalformedTextIsRefused) {
  for (const char *text : {"", "1 +", "i0", "s0/i1<4>", "(s0 + 1)*(s1 + 1)", "min(1)"})
    EXPECT_EQ(Formula::parse(text), std::nullopt) << text;
  EXPECT_EQ(Formula::parse(std::string(100000, '(')), std::nullopt);
}

/// Builds random formulas beside their values at one point, which are worked out independently.
class RandomFormulas {
public:
  using Known = std::pair<Formula, int64_t>;
  explicit RandomFormulas(unsigned seed) : random(seed) {
    for (int64_t &symbol : symbols)
      symbol = 1 + below(12);
    for (int id = 0; id < 3; ++id) {
      auto [extent, count] = size();
      int64_t value = below(count);
      variables.emplace_back(Formula::variable(id, extent), value);
    }
  }

  Known index(int depth) {
    if (depth == 0)
      return below(4) == 0 ? size() : variables[below(3)];
    auto [a, x] = index(depth - 1);
    auto [b, y] = index(int(below(depth)));
    auto [divisor, d] = size();
    int64_t quotient = x / d - (x % d < 0);
    const std::array<Known, 7> choices = {{{a + b, x + y},
                                           {a - b, x - y},
                                           {a * divisor + b, x * d + y},
                                           {a / divisor, quotient},
                                           {a % divisor, x - quotient * d},
                                           {Formula::min(a, b), std::min(x, y)},
                                           {Formula::max(a, b), std::max(x, y)}}};
    return choices[below(choices.size())];
  }

  int64_t valueOf(const Formula &formula) const {
    return formula
        .substitute([&](const Atom &atom) -> std::optional<Formula> {
          if (atom.kind == Atom::Kind::variable)
            return variables[atom.id].second;
          return atom.kind == Atom::Kind::symbol ? std::optional(symbols[atom.id]) : std::nullopt;
        })
        .evaluate({})
        .value_or(INT64_MIN);
  }

private:
  int64_t below(int64_t bound) { return int64_t(random() % bound); }
  Known size() {
    int64_t k = 1 + below(8);
    const std::array<Known, 5> choices = {{{k, k},
                                           {4 * k, 4 * k},
                                           {m * k, symbols[0] * k},
                                           {m * n, symbols[0] * symbols[1]},
                                           {n + k, symbols[1] + k}}};
    return choices[below(choices.size())];
  }

  std::mt19937 random;
  std::array<int64_t, 2> symbols{};
  std::vector<Known> variables;
};

TEST(Formula, SimplificationBoundsAndTextKeepTheValue) {
  for (unsigned seed = 0; seed < 4000; ++seed) {
    RandomFormulas formulas(seed);
    auto [formula, value] = formulas.index(4);
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + formula.serialize());
    ASSERT_EQ(formulas.valueOf(formula), value);
    ASSERT_LE(formulas.valueOf(formula.lowerBound()), value);
    ASSERT_GE(formulas.valueOf(formula.upperBound()), value);
    ASSERT_TRUE(value >= 0 || !formula.isNonNegative());
    ASSERT_EQ(Formula::parse(formula.serialize()), formula);
  }
}

} // namespace
} // namespace solder
