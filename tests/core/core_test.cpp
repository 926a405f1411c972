#include <numeric>

#include "fastnet/core/param_layout.h"
#include "fastnet/core/random.h"
#include "tests/support/catch.h"

namespace fastnet {
namespace {

TEST_CASE("state follows the trained parameters, and stays fp32 in a working copy") {
  const ParamLayout layout({{.name = "a", .rows = 3, .row = {100}},
                            {.name = "mean", .row = {5}, .is_state = true},
                            {.name = "b", .row = {1}}});
  CHECK(layout.params()[0].offset == 0);
  CHECK(layout.params()[2].offset == 512);
  CHECK(layout.params()[1].offset == 768);
  CHECK(layout.trained_size() == 768);
  CHECK(layout.size() == 1024);
  CHECK(layout.bytes(DType::bf16) == 768 * 2 + 256 * 4);
  CHECK(layout.bytes(DType::f32) == 1024 * 4);
}

TEST_CASE("buckets cover the buffer with whole parameters") {
  const uint64_t seed = GENERATE(range(0, 50));
  CAPTURE(seed);
  Random random(seed);
  std::vector<ParamInfo> params(1 + random.below(12));
  for (ParamInfo& param : params) {
    param.row = {static_cast<int>(1 + random.below(1 << random.below(16)))};
    param.is_state = random.below(5) == 0;
  }
  const ParamLayout layout(params);
  const int wanted = static_cast<int>(1 + random.below(6));
  const std::vector<Bucket> buckets = layout.buckets(wanted);

  CHECK(std::ssize(buckets) <= wanted);
  int64_t covered = 0;
  for (const Bucket bucket : buckets) {
    CHECK(bucket.begin == covered);
    CHECK(bucket.end > bucket.begin);
    CHECK(std::ranges::count(layout.params(), bucket.begin, &ParamInfo::offset) == 1);
    covered = bucket.end;
  }
  CHECK(covered == layout.size());
}

TEST_CASE("the first of two buckets stops before the large layers") {
  const ParamLayout layout(
      {{.row = {1 << 10}}, {.row = {1 << 12}}, {.row = {1 << 20}}, {.row = {1 << 19}}});
  REQUIRE(layout.buckets(2).size() == 2);
  CHECK(layout.buckets(2)[0].end == layout.params()[2].offset);
}

TEST_CASE("a checkpoint has each row channel first") {
  const ParamInfo param{.rows = 2, .row = {3, 1, 2}};
  std::vector<float> slice(12);
  std::iota(slice.begin(), slice.end(), 0.0F);
  std::vector<float> stored(12);
  to_channel_first(param, slice, stored);
  CHECK(stored == std::vector<float>{0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11});
  std::vector<float> back(12);
  to_channel_last(param, stored, back);
  CHECK(back == slice);
}

TEST_CASE("random numbers never change, since resuming depends on them") {
  // SplitMix64's first two outputs from a state of zero.
  CHECK(mix(0, uint64_t{0}) == 0xe220a8397b1dcdafULL);
  CHECK(mix(0, uint64_t{1}) == 0x6e789e6aa1b965f4ULL);
}

TEST_CASE("normal numbers have mean 0 and deviation 1") {
  constexpr int kCount = 100000;
  Random random(1);
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kCount; ++i) {
    const double x = random.normal();
    sum += x;
    squares += x * x;
  }
  CHECK(sum / kCount == Approx(0).margin(0.02));
  CHECK(squares / kCount == Approx(1).margin(0.02));
}

}  // namespace
}  // namespace fastnet
