#pragma once

// SOLDER_EACH(f, (a, b), (c, d)) is `f(a, b), f(c, d)`, for up to seven lists.

#define SOLDER_EACH(f, ...) SOLDER_EACH_OF(__VA_ARGS__, 7, 6, 5, 4, 3, 2, 1, 0)(f, __VA_ARGS__)
#define SOLDER_EACH_OF(a, b, c, d, e, f, g, count, ...) SOLDER_EACH_##count
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SOLDER_EACH_1(f, first) f first
#define SOLDER_EACH_2(f, first, ...) f first, SOLDER_EACH_1(f, __VA_ARGS__)
#define SOLDER_EACH_3(f, first, ...) f first, SOLDER_EACH_2(f, __VA_ARGS__)
#define SOLDER_EACH_4(f, first, ...) f first, SOLDER_EACH_3(f, __VA_ARGS__)
#define SOLDER_EACH_5(f, first, ...) f first, SOLDER_EACH_4(f, __VA_ARGS__)
#define SOLDER_EACH_6(f, first, ...) f first, SOLDER_EACH_5(f, __VA_ARGS__)
#define SOLDER_EACH_7(f, first, ...) f first, SOLDER_EACH_6(f, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
