#pragma once

#include <gmock/gmock.h>
#include <solder/error.h>

/// Expects the statement to throw a `solder::Error` whose message holds `text`.
#define EXPECT_REFUSED(statement, text)                                                            \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<solder::Error>(testing::HasSubstr(text)))
