#include <algorithm>
#include <set>

#include "fastnet/cpu/device.h"
#include "fastnet/data/augment/loaders.h"
#include "fastnet/data/sources.h"
#include "tests/data/samples.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"

namespace fastnet::test {
namespace {

using Crop = Augmentation::Crop;
using Ids = std::vector<uint32_t>;
using Images = std::vector<std::string>;

constexpr data::LoaderOptions kKept{.batch_size = 8, .seed = 3, .training = true, .threads = 2};
constexpr data::LoaderOptions kStreamed{
    .batch_size = 8, .seed = 3, .training = true, .threads = 2, .resident_bytes = 0};

Images seen(const data::Split& split, const Preprocessing& plan, const data::LoaderOptions& options,
            int epoch, const Ids& ids) {
  const auto device = cpu::make_device(1);
  const auto loader = data::make_data_loader(split, plan, *device, options);
  return network_view(loader->fetch(epoch, ids), plan.input, *device).images;
}

// Eight samples of one image.
data::Split repeated(const std::vector<uint8_t>& pixels, Shape shape) {
  return {8, data::array_source("image", pixels, shape), {0}};
}

TEST_CASE("augmentation depends on the seed, the epoch and the sample, not on the loader") {
  const data::DataSet data = data::random_data({3, 20, 14}, 5, 40);
  for (const Crop crop : {Crop::centre, Crop::random, Crop::resized}) {
    CAPTURE(to_string(crop));
    const Augmentation all{.crop = crop,
                           .mirror = true,
                           .vflip = true,
                           .reflect = true,
                           .policy = Augmentation::Policy::trivial,
                           .jitter = 0.3,
                           .erase = 0.5};
    const Preprocessing plan = data::plan_preprocessing(data, {}, all);
    const Images batch = seen(data.train, plan, kKept, 2, {39, 0, 7, 8, 21});
    CHECK(batch == seen(data.train, plan, kStreamed, 2, {39, 0, 7, 8, 21}));
    CHECK(batch[3] == seen(data.train, plan, kKept, 2, {8})[0]);
    CHECK(batch[3] != seen(data.train, plan, kKept, 3, {8})[0]);
    CHECK(seen(data.train, plan, {}, 0, {8})[0] == pictures_of(data.train).images[8]);
  }
}

BACKEND_TEST(whole_images, "images of any size stay on the device for resized crops") {
  const TempDir dir;
  const PictureSet set = tiny_set({3, 16, 16});
  write_class_folders(dir, set);
  dir.write("train/a/000.png", png_file(std::string(30 * 9, 'x'), {1, 30, 9}));
  dir.write("train/a/001.png", "");
  const data::DataSet data = data::open_data(dir.path());
  const Preprocessing plan = data::plan_preprocessing(data, Shape{3, 8, 8}, {Crop::resized, true});
  Device& device = target.backend->device();
  const auto loader = data::make_data_loader(data.train, plan, device, kKept);
  CHECK(loader->resident());

  const Images got = network_view(loader->fetch(1, Ids{5, 0, 1, 11}), plan.input, device).images;
  CHECK(loader->skipped().size() == 1);
  const Images expected = seen(data.train, plan, kStreamed, 1, {5, 0, 11});
  REQUIRE(got.size() == 3);
  for (size_t n = 0; n < got.size(); ++n) {
    CHECK(std::ranges::equal(got[n], expected[n],
                             [](uint8_t a, uint8_t b) { return std::abs(a - b) <= 1; }));
  }
  data::LoaderOptions tight = kKept;
  tight.resident_bytes = 5000;
  CHECK_FALSE(data::make_data_loader(data.train, plan, device, tight)->resident());
}

TEST_CASE("a resized crop keeps to its range") {
  const Shape shape{1, 1, 4};
  const Augmentation whole{.crop = Crop::resized, .crop_area = {1, 1}, .crop_aspect = {1, 1}};
  const Images views =
      seen(repeated({1, 2, 3, 4}, shape), {shape, shape, 0, whole}, kKept, 0, {0, 1, 2, 3});
  CHECK(views == Images(4, "\1\2\3\4"));
}

TEST_CASE("an erased part is what the network sees as zeros") {
  const Shape shape{1, 8, 8};
  const Preprocessing plan{shape, shape, 0, {.erase = 1}, {std::vector(64, 6.8F)}};
  const std::string view =
      seen(repeated(std::vector<uint8_t>(64, 1), shape), plan, kKept, 0, {0})[0];
  CHECK(std::set(view.begin(), view.end()) == std::set<char>{1, 7});
}

TEST_CASE("an alternating mirror shows each image both ways in any two epochs") {
  const Shape shape{1, 1, 2};
  const Preprocessing plan{shape, shape, 0, {.mirror = true, .alternate_mirror = true}};
  const Ids ids{0, 1, 2, 3, 4, 5, 6, 7};
  const Images one = seen(repeated({1, 2}, shape), plan, kKept, 5, ids);
  const Images next = seen(repeated({1, 2}, shape), plan, kKept, 6, ids);
  CHECK(std::ranges::equal(one, next, std::not_equal_to()));
  CHECK(std::set(one.begin(), one.end()).size() == 2);
}

TEST_CASE("the share of the other label is the share of the other image") {
  const Shape shape{1, 10, 10};
  std::vector<uint8_t> pixels(200);
  std::fill_n(pixels.begin(), 100, 200);
  const data::Split split{2, data::array_source("two", pixels, shape), {0, 1}};
  const auto device = cpu::make_device(1);
  const auto loader =
      data::make_data_loader(split, {shape, shape, 0, {.mixup = 1, .cutmix = 1}}, *device, kKept);
  std::set<float> shares;
  for (int epoch = 0; epoch < 10; ++epoch) {
    const Batch batch = loader->fetch(epoch, Ids{0, 1});
    const std::string dark = network_view(batch, shape, *device).images[1];
    double sum = 0;
    for (const char level : dark) sum += static_cast<uint8_t>(level);
    CHECK(std::abs(sum / 100 - 200 * batch.mixed_in) <= 0.5);
    shares.insert(batch.mixed_in);
  }
  CHECK(shares.size() > 7);
}

TEST_CASE("six test views are the centre and two shifts, each also mirrored") {
  const Shape shape{1, 1, 3};
  const Preprocessing plan{.input = shape, .frame = shape, .test_views = 6};
  const Images expected{"\1\2\3", "\3\2\1", "\2\1\2", "\2\1\2", "\2\3\2", "\2\3\2"};
  for (const data::LoaderOptions& options : {data::LoaderOptions{}, {.resident_bytes = 0}}) {
    for (int view = 0; view < 6; ++view) {
      CHECK(seen(repeated({1, 2, 3}, shape), plan, options, view, {0})[0] == expected[view]);
    }
  }
}

BACKEND_TEST(scaling, "a scaling loader gives each epoch its size") {
  Device& device = target.backend->device();
  const Shape full{1, 2, 2};
  const data::Split split = repeated({10, 20, 30, 40}, full);
  const auto loader = data::make_scaling_loader(
      data::make_data_loader(split, {full, full}, device, kKept), full,
      [&](int64_t epoch) { return epoch == 0 ? Shape{} : full; }, device, kKept);
  CHECK(network_view(loader->fetch(0, Ids{3, 4}), {}, device).images == Images(2, {25}));
  CHECK(network_view(loader->fetch(1, Ids{3}), full, device).images[0] ==
        std::string{10, 20, 30, 40});
}

}  // namespace
}  // namespace fastnet::test
