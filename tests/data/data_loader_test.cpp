#include <numeric>
#include <set>

#include "fastnet/cpu/device.h"
#include "fastnet/data/damage_log.h"
#include "fastnet/data/sources.h"
#include "tests/data/samples.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"

namespace fastnet::test {
namespace {

using Crop = Augmentation::Crop;
using Ids = std::vector<uint32_t>;

constexpr data::LoaderOptions kResident{.batch_size = 16, .seed = 3, .training = true};
constexpr data::LoaderOptions kStreaming{
    .batch_size = 16, .seed = 3, .training = true, .threads = 3, .resident_bytes = 0};

// One image, whose pixel at (y, x) is 16 * y + x + 1.
data::DataSet grid(int height, int width) {
  std::vector<uint8_t> pixels;
  for (int i = 0; i < height * width; ++i) pixels.push_back(16 * (i / width) + i % width + 1);
  const Shape shape{1, height, width};
  return {.train = {1000, data::array_source("grid", pixels, shape), {0}},
          .input = shape,
          .image_shape = shape};
}

Pictures fetch_once(const data::Split& split, const Preprocessing& plan,
                    const data::LoaderOptions& options, int epoch, const Ids& ids) {
  const auto device = cpu::make_device(1);
  const auto loader = data::make_data_loader(split, plan, *device, options);
  return network_view(loader->fetch(epoch, ids), plan.input, *device);
}

std::set<std::string> all_views(const data::DataSet& data, const Preprocessing& plan) {
  Ids ids(1000);
  std::iota(ids.begin(), ids.end(), 0);
  const Pictures seen =
      fetch_once(data.train, plan, {.batch_size = 1000, .training = true}, 0, ids);
  return {seen.images.begin(), seen.images.end()};
}

TEST_CASE("resident and streaming loaders give the network the same input") {
  const data::DataSet data = data::random_data({3, 20, 14}, 5, 40);
  const Ids ids{39, 0, 7, 8, 21, 22, 5};
  for (const Shape input : {Shape{3, 20, 14}, Shape{3, 16, 12}, Shape{1, 8, 8}, Shape{3, 33, 40}}) {
    for (const Crop crop : {Crop::centre, Crop::random}) {
      const Preprocessing plan = data::plan_preprocessing(data, input, {crop, true});
      CAPTURE(to_string(input), to_string(crop));
      CHECK(fetch_once(data.train, plan, kResident, 1, ids) ==
            fetch_once(data.train, plan, kStreaming, 1, ids));
    }
  }
}

TEST_CASE("a view depends on the seed, the epoch and the sample alone") {
  const data::DataSet data = data::random_data({3, 32, 32}, 5, 40);
  for (const Crop crop : {Crop::random, Crop::resized}) {
    const Preprocessing plan = data::plan_preprocessing(data, {}, {crop, true});
    const auto view = [&](const data::LoaderOptions& options, int epoch, const Ids& ids) {
      return fetch_once(data.train, plan, options, epoch, ids).images.back();
    };
    CHECK(view(kStreaming, 4, {1, 2, 9}) == view(kResident, 4, {9}));
    CHECK(view(kResident, 5, {9}) != view(kResident, 4, {9}));
    CHECK(view({.seed = 4, .training = true}, 4, {9}) != view(kResident, 4, {9}));
    CHECK(view({.training = false}, 4, {9}) == pictures_of(data.train).images[9]);
  }
}

TEST_CASE("random crops reach every place, and testing takes the centre") {
  const data::DataSet data = grid(6, 6);
  const Preprocessing plan = data::plan_preprocessing(data, Shape{1, 4, 4}, {Crop::random, true});
  std::set<int> corners;
  for (const std::string& view : all_views(data, plan)) corners.insert(view[0]);
  CHECK(corners == std::set{1, 2, 3, 4, 5, 6, 17, 18, 19, 20, 21, 22, 33, 34, 35, 36, 37, 38});
  CHECK(fetch_once(data.train, plan, {}, 0, {0}).images[0][0] == 18);
  CHECK(plan.normalization.mean[0] == 18);
}

TEST_CASE("an image of the input's size is padded with black for random crops") {
  const data::DataSet data = grid(2, 2);
  const std::set<std::string> views =
      all_views(data, data::plan_preprocessing(data, {}, {Crop::random}));
  CHECK(views.size() == 9);
  CHECK(views.contains({0, 0, 0, 1}));
  CHECK(views.contains({1, 2, 17, 18}));
  CHECK(views.contains({18, 0, 0, 0}));
}

TEST_CASE("resized crops range from a small part to nearly the whole") {
  const data::DataSet data = grid(15, 15);
  std::set<int> heights;
  for (const std::string& view :
       all_views(data, data::plan_preprocessing(data, {}, {Crop::resized}))) {
    heights.insert((static_cast<uint8_t>(view[14 * 15]) - static_cast<uint8_t>(view[0])) / 16 + 1);
  }
  CHECK(*heights.begin() == 4);  // the square root of 8% of 225, rounded
  CHECK(*heights.rbegin() == 15);
}

TEST_CASE("--input cuts the middle of a wide image and copies grey to each channel") {
  const data::DataSet data = grid(1, 5);
  CHECK(fetch_once(data.train, data::plan_preprocessing(data, Shape{3, 1, 1}, {}), {}, 0, {0})
            .images[0] == "\3\3\3");
  const data::DataSet colour = data::random_data({3, 2, 2}, 2, 2);
  CHECK_THAT(message_of([&] {
               data::plan_preprocessing(colour, Shape{2, 2, 2}, {});
             }),
             ContainsSubstring("has 3 channels"));
  CHECK_THAT(message_of([&] {
               data::plan_preprocessing(colour, Shape{3, 30000, 30000}, {});
             }),
             ContainsSubstring("limit"));
}

TEST_CASE("a damaged image is named, skipped and counted once, up to a limit") {
  const TempDir dir;
  const PictureSet set = tiny_set({3, 16, 16});
  write_class_folders(dir, set);
  dir.write("train/a/001.png", "");
  dir.write("train/b/004.png", jpeg_file(set.train.images[4], set.train.shape).substr(0, 660));
  const data::DataSet data = data::open_data(dir.path());
  const auto device = cpu::make_device(1);
  const Preprocessing plan = data::plan_preprocessing(data, {}, {});
  for (const data::LoaderOptions& options : {kResident, kStreaming}) {
    const auto loader = data::make_data_loader(data.train, plan, *device, options);
    const Pictures seen = network_view(loader->fetch(0, Ids{1, 9, 4, 0}), plan.input, *device);
    CHECK(seen == Pictures{plan.input, {set.train.images[9], set.train.images[0]}, {2, 0}});
    REQUIRE(loader->skipped().size() == 2);
    CHECK(loader->skipped()[1].id == 4);
    CHECK_THAT(loader->skipped()[1].reason, ContainsSubstring("train/b/004.png: "));
    CHECK(loader->fetch(0, Ids{1}).samples.empty());
    CHECK_THROWS_AS(loader->fetch(0, Ids{12}), Error);
  }

  data::DamageLog log(data, 1);
  CHECK(log.add(data.train, 1) == dir / "train/a/001.png: is empty; skipped");
  CHECK_FALSE(log.add(data.train, 1));
  CHECK(log.count() == 1);
  CHECK_THAT(message_of([&] { log.add(data.train, 4); }),
             ContainsSubstring("2 damaged images, past the limit of 1"));
}

TEST_CASE("preprocessing survives the trip to another rank") {
  Preprocessing plan = data::plan_preprocessing(grid(8, 8), {}, {Crop::random, true});
  plan.normalization.scale = {0.5};
  const Preprocessing sent = deserialize_preprocessing(serialize(plan));
  CHECK(sent.input == plan.input);
  CHECK(sent.frame == plan.frame);
  CHECK(sent.padding == 1);
  CHECK(sent.augmentation == plan.augmentation);
  CHECK(sent.normalization.mean == plan.normalization.mean);
  CHECK(sent.normalization.scale == plan.normalization.scale);
}

}  // namespace
}  // namespace fastnet::test
