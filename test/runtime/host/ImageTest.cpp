#include "runtime/host/Image.h"
#include "runtime/cpu/VectorMath.h"
#include "runtime/host/Features.h"
#include "runtime/host/Imports.h"

#include <solder/error.h>

#include <gmock/gmock.h>

#include <bit>
#include <cmath>

namespace solder::runtime::host {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// An entry that only jumps to its one import.
Image forwarderTo(const std::string &import) {
  return {.features = "+sse2",
          .stackBytes = 64,
          .imports = {import},
          .entries = {{"forward", 8}},
          .code = std::string(8, '\0') + "\xff\x25\xf2\xff\xff\xff"};
}

auto isRefused(const char *why) { return ThrowsMessage<Error>(HasSubstr(why)); }
auto loading(const std::string &bytes) {
  return [bytes] { const LoadedImage image(bytes, {}); };
}

template <typename Function> Function *find(std::span<const Import> table, std::string_view name) {
  const void *address = std::ranges::find(table, name, &Import::name)->address;
  return reinterpret_cast<Function *>(const_cast<void *>(address));
}

TEST(HostImage, CallsAStandardImport) {
  const LoadedImage image(forwarderTo("floor").encode(), {});
  EXPECT_EQ(reinterpret_cast<double (*)(double)>(image.entry("forward"))(2.5), 2);
  EXPECT_EQ(image.stackBytes(), 64U);
  EXPECT_THAT([&] { image.entry("other"); }, isRefused("no entry 'other'"));
}

TEST(HostImage, CallsADevicesImport) {
  const Import twice("twice", +[](int x) { return 2 * x; });
  const LoadedImage image(forwarderTo("twice").encode(), {&twice, 1});
  EXPECT_EQ(reinterpret_cast<int (*)(int)>(image.entry("forward"))(21), 42);
}

TEST(HostImage, RefusesEveryTruncationAndEveryChangedByte) {
  const std::string bytes = forwarderTo("floor").encode();
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 4;
    EXPECT_THAT(loading(changed), isRefused("host image")) << at;
    EXPECT_THAT(loading(bytes.substr(0, at)), isRefused("host image")) << at;
  }
}

TEST(HostImage, NamesWhatIsWrong) {
  EXPECT_THAT(loading(forwarderTo("system").encode()), isRefused("calls 'system'"));

  Image image = forwarderTo("floor");
  std::string newer = image.encode();
  newer[8] = 2;
  EXPECT_THAT(loading(newer), isRefused("version 2"));

  image.features = "+sse2,+avx9000";
  EXPECT_THAT(loading(image.encode()), isRefused("needs avx9000"));
  image.entries[0].offset = image.code.size();
  EXPECT_THAT(loading(image.encode()), isRefused("'forward' lies outside"));
  image.imports.emplace_back("ceil");
  EXPECT_THAT(loading(image.encode()), isRefused("imports lie outside"));
}

TEST(HostFeatures, AreAllPresentHere) {
  EXPECT_TRUE(hasFeature(detectFeatures(), "sse2"));
  EXPECT_EQ(firstMissingFeature(detectFeatures()), "");
  EXPECT_FALSE(hasFeature("+avx2,+fma", "avx"));
}

TEST(HostImports, RoundHalvesToEven) {
  auto *widen = find<float(float)>(standardImports(), "__extendhfsf2");
  auto *narrow = find<float(double)>(standardImports(), "__truncdfhf2");
  const auto valueOf = [&](uint32_t bits) -> double { return widen(std::bit_cast<float>(bits)); };
  const auto bitsOf = [&](double value) { return std::bit_cast<uint32_t>(narrow(value)); };
  EXPECT_EQ(valueOf(0x3c00), 1);
  EXPECT_EQ(valueOf(0x8001), -0x1p-24);
  for (uint32_t bits = 0; bits < 0x7bff; ++bits) {
    const double between = (valueOf(bits) + valueOf(bits + 1)) / 2;
    ASSERT_EQ(bitsOf(valueOf(bits)), bits);
    ASSERT_EQ(bitsOf(between), bits + bits % 2);
    ASSERT_EQ(bitsOf(std::nextafter(between, INFINITY)), bits + 1);
  }
  EXPECT_EQ(bitsOf(-65520), 0xfc00U);
  EXPECT_TRUE(std::isnan(valueOf(bitsOf(NAN))));
}

TEST(VectorMath, GivesAValueTheSameBitsInAnyPlace) {
  auto *power = find<void(float *, int64_t)>(cpu::vectorMathImports(), "solder_map_powf");
  constexpr int kCount = 37;
  std::vector<float> values(2 * kCount + 1, 1.7F);
  for (int i = 0; i < kCount; ++i)
    values[i] = static_cast<float>(i);
  power(values.data(), kCount);
  for (int i = 0; i < kCount; ++i) {
    std::array<float, 2> alone = {static_cast<float>(i), 1.7F};
    power(alone.data(), 1);
    EXPECT_EQ(values[i], alone[0]);
    EXPECT_FLOAT_EQ(values[i], std::pow(static_cast<float>(i), 1.7F));
  }
  EXPECT_EQ(values.back(), 1.7F);
}

} // namespace
} // namespace solder::runtime::host
