#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "core/disk_cache.h"
#include "core/elements.h"
#include "roost/error.h"

namespace roost {
namespace {

TEST(Device, ParsesItsNames) {
  EXPECT_EQ(to_string(Device("GPU:1")), "cuda:1");
  EXPECT_EQ(Device("cpu:0"), Device());
  EXPECT_EQ(Device("npu").index(), Device::unspecified);
  for (const char* name :
       {"", "abacus", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", "cpu:1", "target"}) {
    EXPECT_THROW(Device{name}, DeviceError) << name;
  }
}

TEST(DType, KnowsWhichConversionsAreExact) {
  EXPECT_TRUE(converts_exactly(DType::BFloat16, DType::Float32));
  EXPECT_TRUE(converts_exactly(DType::UInt8, DType::Int16));
  EXPECT_FALSE(converts_exactly(DType::Float16, DType::BFloat16));
  EXPECT_FALSE(converts_exactly(DType::Int32, DType::Float32));
  EXPECT_FALSE(converts_exactly(DType::Int8, DType::UInt32));
  EXPECT_THROW(parse_dtype("float128"), UnsupportedError);
}

TEST(Elements, EveryFloat16SurvivesWideningAndMidpointsRoundToEven) {
  constexpr uint16_t infinity = 0x7c00;
  for (uint16_t bits = 0; bits < infinity - 1; ++bits) {
    const float value = widen_float16(bits);
    ASSERT_EQ(narrow_to_float16(-value), bits | 0x8000);
    ASSERT_EQ(narrow_to_float16((value + widen_float16(bits + 1)) / 2), bits + bits % 2);
  }
  EXPECT_EQ(widen_float16(infinity - 1), 65504);
  EXPECT_EQ(narrow_to_float16(65520), infinity);
  EXPECT_TRUE(std::isnan(widen_float16(narrow_to_float16(NAN))));
  EXPECT_TRUE(std::isnan(widen_bfloat16(narrow_to_bfloat16(NAN))));
}

TEST(Tensor, ViewsBorrowMemoryWithAnyStrides) {
  std::vector<int32_t> data{1, 2, 3, 4, 5, 6};
  const Tensor flipped = Tensor::view(&data[2], DType::Int32, {3, 2}, {}, {-1, 3});
  EXPECT_FALSE(flipped.is_contiguous());
  const Tensor dense = copy_to(flipped, "cpu");
  const auto* values = static_cast<const int32_t*>(dense.data());
  EXPECT_EQ(std::vector(values, values + 6), (std::vector{3, 6, 2, 5, 1, 4}));
  EXPECT_THROW(flipped.at(6), InputError);
  EXPECT_THROW(Tensor::view(nullptr, DType::Int32, {INT64_MAX, 2}), InputError);
}

TEST(DiskCache, TreatsADamagedEntryAsAbsent) {
  const auto folder = std::filesystem::temp_directory_path() / ("roost cache " + std::to_string(getpid()));
  const DiskCache cache({.cache_folder = folder.string()});
  const std::string key = fingerprint("key");
  const std::string content("two\nlines\0!", 11);
  EXPECT_EQ(cache.read(key), std::nullopt);
  cache.write(key, content);
  EXPECT_EQ(cache.read(key), content);
  const auto entry = folder / (key + ".roost-cache");
  std::ofstream(entry, std::ios::app) << "more";
  EXPECT_EQ(cache.read(key), std::nullopt);

  const DiskCache unwritable({.cache_folder = (entry / "below a file").string()});
  unwritable.write(key, content);
  EXPECT_EQ(unwritable.read(key), std::nullopt);
  std::filesystem::remove_all(folder);
}

TEST(DiskCache, DropsWhatWasUsedLeastRecentlyAndNothingElse) {
  namespace fs = std::filesystem;
  const auto folder = fs::temp_directory_path() / ("roost limit " + std::to_string(getpid()));
  setenv("ROOST_CACHE_LIMIT", "16K", 1);
  const DiskCache cache({.cache_folder = folder.string()});
  setenv("ROOST_CACHE_LIMIT", "plenty", 1);
  EXPECT_THROW(DiskCache({}), InputError);
  unsetenv("ROOST_CACHE_LIMIT");
  fs::create_directories(folder);
  std::ofstream(folder / fingerprint("the user's")) << "mine";

  const auto key = [](int number) { return fingerprint(std::to_string(number)); };
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(1);
  for (int number = 0; number < 40; ++number) {
    cache.write(key(number), std::string(1000, 'x'));
    fs::last_write_time(folder / (key(number) + ".roost-cache"), long_ago + std::chrono::seconds(number));
    EXPECT_TRUE(cache.read(key(0)));
  }
  cache.write(key(40), std::string(20'000, 'x'));
  uintmax_t bytes = 0;
  for (const auto& entry : fs::directory_iterator(folder)) bytes += entry.file_size();
  EXPECT_LE(bytes, 16 << 10);
  EXPECT_FALSE(cache.read(key(1)) || cache.read(key(40)));
  EXPECT_TRUE(cache.read(key(30)) && cache.read(key(39)) && fs::exists(folder / fingerprint("the user's")));
  fs::remove_all(folder);
}

}  // namespace
}  // namespace roost
