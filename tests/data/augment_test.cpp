#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "fastnet/cpu/device.h"
#include "fastnet/data/augment/draw.h"
#include "fastnet/data/augment/kernels.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

using augment::ImageOp;
using augment::Transform;
using Kind = ImageOp::Kind;
using Levels = std::vector<uint8_t>;

Buffer on_device(Device& device, const Levels& levels) {
  Buffer buffer = device.allocate(levels.size());
  device.main_queue().copy(buffer.data(), levels.data(), levels.size());
  device.main_queue().synchronize();
  return buffer;
}

Levels from_device(Device& device, const Buffer& buffer) {
  Levels levels(buffer.bytes());
  device.main_queue().copy(levels.data(), buffer.data(), levels.size());
  device.main_queue().synchronize();
  return levels;
}

// Erased parts are black.
Levels transformed(Device& device, const Levels& image, Shape shape, const Transform& transform) {
  const Buffer source = on_device(device, image);
  const Buffer fill = device.allocate(image.size());
  const Buffer out = device.allocate(image.size());
  const Buffer scratch = device.allocate(image.size());
  const auto kernels = data::make_image_kernels(device, 1, 1);
  kernels->transform({&transform, 1}, {source.as<uint8_t>(), shape, shape, fill.as<uint8_t>(),
                                       out.as<uint8_t>(), scratch.as<uint8_t>()});
  return from_device(device, out);
}

Levels resampled(Device& device, const Levels& image, Shape from, Cut cut, Shape to) {
  const Buffer source = on_device(device, image);
  const Buffer out = device.allocate(to.size());
  const augment::Resampling task{source.as<uint8_t>(), from, cut, out.as<uint8_t>()};
  const auto kernels = data::make_image_kernels(device, 1, 1);
  kernels->resample({&task, 1}, to);
  return from_device(device, out);
}

Transform only(ImageOp op) { return {.op_count = 1, .ops = {op}}; }

// Waves and some noise, within a part of the range so that there is contrast to gain.
Levels picture(Shape shape) {
  Random random(1);
  Levels levels(shape.size());
  for (int i = 0; i < shape.size(); ++i) {
    const int pixel = i / shape.channels;
    const int row = pixel / shape.width;
    const double wave =
        std::sin(0.3 * (pixel % shape.width) + 0.2 * row + 2 * (i % shape.channels));
    levels[i] = static_cast<uint8_t>(110 + 70 * wave + 40 * random.uniform());
  }
  return levels;
}

int largest_gap(const Levels& a, const Levels& b) {
  REQUIRE(a.size() == b.size());
  int gap = 0;
  for (size_t i = 0; i < a.size(); ++i) gap = std::max(gap, std::abs(a[i] - b[i]));
  return gap;
}

// Flips, erasing and one op each, since a later op could magnify an earlier one's rounding.
std::vector<Transform> drawn_transforms(Shape shape, int count) {
  std::vector<Transform> transforms;
  for (int key = 0; key < count; ++key) {
    const auto policy = key % 2 == 0 ? Augmentation::Policy::trivial : Augmentation::Policy::rand;
    const Transform drawn = data::draw_transform(
        {.vflip = true, .policy = policy, .jitter = 0.4, .hue = 0.5, .erase = 0.3}, shape, key);
    for (int i = 0; i < drawn.op_count; ++i) {
      transforms.push_back({0, 0, 0, i % 2 == 0, drawn.vflip, 1, {drawn.ops[i]}, drawn.erased});
    }
  }
  return transforms;
}

BACKEND_TEST(image_ops, "each image op gives the levels worked out for it") {
  Device& device = target.backend->device();
  const Levels grey{10, 20, 30, 40, 100, 60, 70, 80, 200};
  const auto of_grey = [&](const Transform& t) { return transformed(device, grey, {1, 3, 3}, t); };
  const std::vector<std::pair<Transform, Levels>> cases{
      {{.mirror = true}, {30, 20, 10, 60, 100, 40, 200, 80, 70}},
      {{.vflip = true}, {70, 80, 200, 40, 100, 60, 10, 20, 30}},
      {{.erased = {1, 0, 1, 2}}, {10, 20, 30, 0, 0, 60, 70, 80, 200}},
      {only({Kind::translate_x, 1}), {0, 10, 20, 0, 40, 100, 0, 70, 80}},
      {only({Kind::translate_y, -2}), {70, 80, 200, 0, 0, 0, 0, 0, 0}},
      {only({Kind::rotate, 90}), {30, 60, 200, 20, 100, 80, 10, 40, 70}},
      {only({Kind::shear_x, 1}), {15, 25, 15, 80, 30, 0, 100, 0, 0}},
      {only({Kind::shear_y, 1}), {25, 90, 100, 55, 40, 0, 35, 0, 0}},
      {only({Kind::sharpness, 2}), {10, 20, 30, 40, 122, 60, 70, 80, 200}},
      {only({Kind::brightness, 1.5}), {15, 30, 45, 60, 150, 90, 105, 120, 255}},
      {only({Kind::contrast, 0.5}), {38, 43, 48, 53, 83, 63, 68, 73, 133}},
      {only({Kind::posterize, 3}), {0, 0, 0, 32, 96, 32, 64, 64, 192}},
      {only({Kind::solarize, 80}), {10, 20, 30, 40, 155, 60, 70, 175, 55}},
      {only({Kind::autocontrast}), {0, 13, 26, 40, 120, 67, 80, 93, 255}},
      {only({Kind::equalize}), grey},  // too few pixels to spread
      {only({Kind::saturation, 0}), grey},
  };
  for (const auto& [transform, expected] : cases) CHECK(of_grey(transform) == expected);

  const Levels orange{200, 100, 0};
  CHECK(transformed(device, orange, {3}, only({Kind::saturation, 0.5})) == Levels{159, 109, 59});
  CHECK(transformed(device, orange, {3}, only({Kind::hue, 0.5})) == Levels{0, 100, 200});

  Levels thirds(765);
  for (size_t i = 0; i < thirds.size(); ++i) thirds[i] = 100 + i % 3;
  const Levels spread = transformed(device, thirds, {1, 3, 255}, only({Kind::equalize}));
  CHECK(Levels(spread.begin(), spread.begin() + 3) == Levels{0, 128, 255});
}

BACKEND_TEST(op_chains, "a chain of image ops equals its ops one by one") {
  Device& device = target.backend->device();
  const Shape shape{3, 70, 67};
  for (uint64_t key = 0; key < 6; ++key) {
    Transform chain = data::draw_transform(
        {.policy = Augmentation::Policy::rand, .rand_ops = 5, .jitter = 0.3}, shape, key);
    Levels image = picture(shape);
    const Levels at_once = transformed(device, image, shape, chain);
    for (int i = 0; i < chain.op_count; ++i) {
      image = transformed(device, image, shape, only(chain.ops[i]));
    }
    CHECK(largest_gap(at_once, image) == 0);
  }
}

TEST_CASE("the GPU augments as the CPU does", "[gpu][image_ops]") {
  const std::vector<Target> targets = gpu_targets();
  if (targets.empty()) return;
  Device& gpu = targets[0].backend->device();
  const auto host = cpu::make_device(1);
  for (const Shape shape : {Shape{3, 90, 77}, Shape{1, 28, 28}, Shape{5, 9, 33}}) {
    const Levels image = picture(shape);
    for (const Transform& each : drawn_transforms(shape, 30)) {
      CAPTURE(to_string(shape), each.ops[0].kind, each.ops[0].amount);
      CHECK(largest_gap(transformed(gpu, image, shape, each),
                        transformed(*host, image, shape, each)) <= 1);
    }
    const Cut cut{{1, 7, 12, -3}, {2, 25, 11, 2}, true};
    for (const int channels : {shape.channels, shape.channels == 5 ? 5 : 4 - shape.channels}) {
      const Shape to{channels, 16, 14};
      CHECK(largest_gap(resampled(gpu, image, shape, cut, to),
                        resampled(*host, image, shape, cut, to)) <= 1);
    }
  }
}

BACKEND_TEST(mixing, "each image is mixed with the one before it") {
  Device& device = target.backend->device();
  const Buffer images = on_device(device, {0, 8, 100, 108, 200, 208});
  const Buffer out = device.allocate(6);
  const auto kernels = data::make_image_kernels(device, 3, 1);
  const auto mixed = [&](const augment::Mix& mix) {
    kernels->mix(mix, images.as<uint8_t>(), 3, {1, 1, 2}, out.as<uint8_t>());
    return from_device(device, out);
  };
  CHECK(mixed({.blend = 0.25}) == Levels{50, 58, 75, 83, 175, 183});
  CHECK(mixed({.pasted = {0, 1, 1, 1}}) == Levels{0, 208, 100, 8, 200, 108});
}

BACKEND_TEST(reflection, "a reflected border does not repeat the edge") {
  const Cut cut{{0, 1, 1, 0}, {0, 3, 3, -3}, true};
  CHECK(resampled(target.backend->device(), {1, 2, 3}, {1, 1, 3}, cut, {1, 1, 8}) ==
        Levels{2, 3, 2, 1, 2, 3, 2, 1});
}

TEST_CASE("the policies draw from torchvision's spaces") {
  const auto amounts = [](Augmentation::Policy policy, double ops_each) {
    constexpr int kDraws = 14000;
    std::map<Kind, std::set<float>> seen;
    int ops = 0;
    for (int key = 0; key < kDraws; ++key) {
      const Transform drawn = data::draw_transform({.policy = policy}, {3, 224, 331}, key);
      for (int i = 0; i < drawn.op_count; ++i) seen[drawn.ops[i].kind].insert(drawn.ops[i].amount);
      ops += drawn.op_count;
    }
    CHECK(seen.size() == 13);
    CHECK(std::abs(ops / ops_each - 13000) < 150);  // the fourteenth is the identity
    return seen;
  };
  auto wide = amounts(Augmentation::Policy::trivial, 1);
  CHECK(wide[Kind::rotate].size() == 61);
  CHECK(*wide[Kind::rotate].begin() == -135);
  CHECK(*wide[Kind::translate_y].rbegin() == 32);
  CHECK(wide[Kind::posterize] == std::set<float>{2, 3, 4, 5, 6, 7, 8});
  auto fixed = amounts(Augmentation::Policy::rand, 2);
  CHECK(fixed[Kind::translate_x] == std::set<float>{-45, 45});
  CHECK(fixed[Kind::translate_y] == std::set<float>{-30, 30});
  CHECK(fixed[Kind::contrast] == std::set{0.73F, 1.27F});
  CHECK(fixed[Kind::solarize] == std::set{178.5F});
}

TEST_CASE("erasing and mixing have their distributions") {
  constexpr int kDraws = 10000;
  const Shape shape{3, 100, 100};
  double erased = 0;
  double pasted = 0;
  std::map<double, double> variance;  // by alpha
  for (int key = 0; key < kDraws; ++key) {
    const augment::Rectangle box = data::draw_transform({.erase = 0.25}, shape, key).erased;
    erased += box.height > 0;
    if (box.top + box.height > 100 || box.left + box.width > 100) FAIL("it leaves the image");
    pasted += data::draw_mix({.mixup = 0.2, .cutmix = 1}, shape, key).blend == 0;
    for (const double alpha : {1e-4, 0.2, 1.0, 8.0}) {
      variance[alpha] += std::pow(data::draw_mix({.mixup = alpha}, shape, key).blend - 0.5, 2);
    }
  }
  CHECK(std::abs(erased / kDraws - 0.25) < 0.02);
  CHECK(std::abs(pasted / kDraws - 0.5) < 0.02);
  for (const auto& [alpha, sum] : variance) {
    CHECK(std::abs(sum / kDraws * (8 * alpha + 4) - 1) < 0.05);
  }
}

// The picture, mixed with the image before it in a batch of two, which is its negative.
Json mix_for_oracle(Device& device, Shape shape, const augment::Mix& mix) {
  Levels pair = picture(shape);
  for (const uint8_t level : picture(shape)) pair.push_back(255 - level);
  const Buffer images = on_device(device, pair);
  const Buffer out = device.allocate(pair.size());
  const auto kernels = data::make_image_kernels(device, 2, 1);
  kernels->mix(mix, images.as<uint8_t>(), 2, shape, out.as<uint8_t>());
  Levels result = from_device(device, out);
  result.resize(shape.size());
  const auto [top, left, height, width] = mix.pasted;
  return {{"shape", {shape.channels, shape.height, shape.width}},
          {"blend", mix.blend},
          {"pasted", {top, left, height, width}},
          {"result", result}};
}

Json cases_for_oracle(Device& device, Shape shape) {
  const auto dims = [](Shape s) { return Json{s.channels, s.height, s.width}; };
  const Levels image = picture(shape);
  Json cases;
  for (const Transform& each : drawn_transforms(shape, 60)) {
    const auto [top, left, height, width] = each.erased;
    cases.push_back({{"shape", dims(shape)},
                     {"mirror", each.mirror},
                     {"vflip", each.vflip},
                     {"ops", Json::array({Json{each.ops[0].kind, each.ops[0].amount}})},
                     {"erased", {top, left, height, width}},
                     {"result", transformed(device, image, shape, each)}});
  }
  for (uint64_t key = 0; key < 12; ++key) {
    cases.push_back(
        mix_for_oracle(device, shape, data::draw_mix({.mixup = 1, .cutmix = 1}, shape, key)));
  }
  const Shape padded{shape.channels, shape.height + 8, shape.width + 8};
  const Cut border{{0, shape.height, shape.height, -4}, {0, shape.width, shape.width, -4}, true};
  cases.push_back({{"shape", dims(padded)},
                   {"border", 4},
                   {"result", resampled(device, image, shape, border, padded)}});
  for (const int side : {7, 40}) {
    const Shape to{shape.channels, side, side};
    cases.push_back(
        {{"shape", dims(to)},
         {"box", {3, 2, 19, 23}},
         {"result", resampled(device, image, shape, {{3, 19, side, 0}, {2, 23, side, 0}}, to)}});
  }
  return {{"shape", dims(shape)}, {"image", image}, {"cases", cases}};
}

void compare_with_torchvision(const std::vector<Target>& targets) {
  if (targets.empty()) return;
  const Workspace here;
  Device& device = targets[0].backend->device();
  here.write(
      "cases.json",
      Json{cases_for_oracle(device, {3, 45, 52}), cases_for_oracle(device, {1, 28, 28})}.dump());
  const Finished oracle =
      here.run("python3 -B '" + source_dir() + "/tests/oracles/check_augmentation.py' cases.json");
  SKIP_UNLESS(oracle.err.find("No module named 'torch") == std::string::npos,
              "torchvision is not installed");
  INFO(oracle.err);
  CHECK(oracle.out == "all agree\n");
}

TEST_CASE("torchvision agrees with the CPU's augmentation", "[.slow]") {
  compare_with_torchvision(cpu_targets());
}
TEST_CASE("torchvision agrees with the GPU's augmentation", "[.slow][gpu]") {
  compare_with_torchvision(gpu_targets());
}

}  // namespace
}  // namespace fastnet::test
