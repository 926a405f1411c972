// Each way of streaming, on a device that shows races at once and on the real ones.

#include <dlfcn.h>

#include <fmt/core.h>

#include <cmath>
#include <deque>

#include "fastnet/core/file.h"
#include "fastnet/core/random.h"
#include "fastnet/cpu/device.h"
#include "fastnet/data/image_files.h"
#include "fastnet/data/packed.h"
#include "tests/data/lazy_readers.h"
#include "tests/data/samples.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"

namespace fastnet::test {
namespace {

constexpr int kStreamedBatch = 8;
constexpr size_t kStreamedSteps = 40;

struct Difference {
  double worst_image = 0;  // the mean over its pixels
  std::string method;
};

double mean_difference(const std::string& a, const std::string& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i)
    sum += std::abs(static_cast<uint8_t>(a[i]) - static_cast<uint8_t>(b[i]));
  return sum / static_cast<double>(a.size());
}

// Announces, skips and fetches at random, and reads each batch only in the order of the main
// queue, as a step does. Compares what it saw with a loader on the CPU.
Difference stream(const data::Split& split, const Preprocessing& plan, Device& device,
                  uint64_t seed) {
  const data::LoaderOptions options{.batch_size = kStreamedBatch,
                                    .training = true,
                                    .threads = 3,
                                    .resident_bytes = 0,
                                    .gpu_loading = data::GpuLoading::on};
  const auto loader = data::make_data_loader(split, plan, device, options);
  const auto host = cpu::make_device(1);
  const auto reference = data::make_data_loader(split, plan, *host, options);
  Random random(seed);
  const auto draw = [&] {
    std::vector<uint32_t> ids(1 + random.below(kStreamedBatch));
    for (uint32_t& id : ids) id = random.below(split.size);
    return ids;
  };

  const size_t room = kStreamedBatch * plan.frame.size();
  const Buffer seen = device.allocate_pinned(kStreamedSteps * room);
  // On a GPU, clearing this makes each step slow, so that the loader runs far ahead of it.
  const Buffer ballast = device.allocate(device.description().starts_with("GPU") ? 1 << 30 : 1);
  std::deque<std::vector<uint32_t>> announced;
  std::vector<std::vector<uint32_t>> fetched;
  std::vector<std::vector<Sample>> samples;
  Shape stored;
  for (size_t step = 0; step < kStreamedSteps; ++step) {
    for (uint64_t i = random.below(4); i > 0; --i)
      loader->announce(0, announced.emplace_back(draw()));
    if (announced.size() > 2 && random.below(4) == 0)
      announced.erase(announced.begin(), announced.end() - 1);
    if (announced.empty() || random.below(5) == 0) announced.push_front(draw());
    const Batch batch = loader->fetch(0, fetched.emplace_back(announced.front()));
    announced.pop_front();
    samples.emplace_back(batch.samples.begin(), batch.samples.end());
    stored = batch.stored;
    for (int i = 0; i < 20; ++i) device.main_queue().zero(ballast.data(), ballast.bytes());
    device.main_queue().copy(seen.data() + step * room, batch.pixels,
                             fetched.back().size() * stored.size());
  }
  device.main_queue().synchronize();

  Difference difference{.method = loader->method()};
  for (size_t step = 0; step < kStreamedSteps; ++step) {
    const Pictures got =
        network_view({seen.as<uint8_t>() + step * room, stored, samples[step]}, plan.input, *host);
    const Pictures expected = network_view(reference->fetch(0, fetched[step]), plan.input, *host);
    REQUIRE(got.labels == expected.labels);
    for (size_t i = 0; i < got.images.size(); ++i) {
      difference.worst_image =
          std::max(difference.worst_image, mean_difference(got.images[i], expected.images[i]));
    }
  }
  return difference;
}

Difference stream_packed(Device& device, uint64_t seed) {
  const TempDir dir;
  data::write_packed(data::random_data({3, 16, 16}, 5, 50), dir / "packed");
  std::string bytes = dir.read("packed");
  bytes[5000] ^= 1;  // damages the second image
  const data::DataSet data = data::open_data(dir.write("packed", bytes));
  return stream(
      data.train,
      data::plan_preprocessing(data, Shape{3, 12, 12}, {Augmentation::Crop::random, true}), device,
      seed);
}

// Smooth pictures of several sizes, with files among them that are left to the CPU.
Difference stream_jpegs(Device& device, Augmentation::Crop crop, uint64_t seed) {
  const TempDir dir;
  std::vector<std::string> paths;
  for (int i = 0; i < 12; ++i) {
    const Shape shape{3, 64 + 3 * i, 101 - 3 * i};
    std::string pixels;
    for (int at = 0; at < shape.size(); ++at) {
      const int x = at / 3 % shape.width;
      const int y = at / 3 / shape.width;
      pixels += static_cast<char>(
          static_cast<int>(128 + 60 * std::sin(0.5 * x + i) + 50 * std::sin(0.1 * y + at % 3)));
    }
    std::string file = jpeg_file(pixels, shape);
    if (i == 0) file.insert(2, std::string("\xff\xfe\0\10refuse", 10));  // a comment
    if (i == 1) file.resize(file.size() / 2);
    paths.push_back(dir.write(fmt::format("{}.jpg", i), file));
  }
  for (const char* name : {"cmyk.jpg", "progressive.jpg", "turned-6.jpg", "alpha.png"}) {
    paths.push_back(dir.write(name, fixture(std::string("images/") + name)));
  }
  const data::Split split{16, data::file_source(paths), std::vector<int32_t>(16)};
  return stream(split, {{3, 48, 48}, {3, 56, 56}, 6, {crop, true}}, device, seed);
}

TEST_CASE("no way of streaming reuses a buffer before its last reader") {
  const data::DataSet noise = data::random_data({3, 6, 6}, 5, 100);
  for (uint64_t seed = 0; seed < 5; ++seed) {
    CAPTURE(seed);
    const auto host = cpu::make_device(1);
    LazyReaders device(*host, seed);
    CHECK(stream(noise.train, data::plan_preprocessing(noise, {}, {}), device, seed).worst_image ==
          0);

    const Difference packed = stream_packed(device, seed);
    CHECK_THAT(packed.method, ContainsSubstring("straight to the GPU"));
    CHECK(packed.worst_image == 0);

    const Difference jpegs = stream_jpegs(device, Augmentation::Crop::random, seed);
    CHECK_THAT(jpegs.method, ContainsSubstring("decoded on the GPU"));
    CHECK(jpegs.worst_image == 0);
  }
}

BACKEND_TEST(streaming, "pinned buffers deliver the right bytes") {
  const data::DataSet noise = data::random_data({3, 6, 6}, 5, 100);
  CHECK(stream(noise.train, data::plan_preprocessing(noise, {}, {}), target.backend->device(), 1)
            .worst_image == 0);
}

// Asks NVIDIA's library itself, so that a fault of ours cannot pass for its absence.
bool cufile_works() {
  void* library = FASTNET_BUILT_WITH_CUFILE != 0 ? dlopen("libcufile.so.0", RTLD_NOW) : nullptr;
  if (library == nullptr) return false;
  struct Status {
    int cufile;
    int cuda;
  };
  const auto open = reinterpret_cast<Status (*)()>(dlsym(library, "cuFileDriverOpen"));
  // It looks a file's device up in udev's records, which containers lack.
  return is_directory("/run/udev/data") && open().cufile == 0;
}

bool nvjpeg_is_installed() {
  const auto loads = [](const char* file) { return dlopen(file, RTLD_NOW) != nullptr; };
  return FASTNET_BUILT_WITH_NVJPEG != 0 && (loads("libnvjpeg.so.13") || loads("libnvjpeg.so.12"));
}

TEST_CASE("cuFile delivers the right bytes behind a slow step", "[gpu][cufile]") {
  const std::vector<Target> targets = gpu_targets();
  if (targets.empty()) return;
  SKIP_UNLESS(cufile_works(), "cuFile is not built in, or does not work on this host");
  const Difference packed = stream_packed(targets[0].backend->device(), 1);
  CHECK_THAT(packed.method, Catch::Matchers::EndsWith("straight to the GPU"));
  CHECK(packed.worst_image == 0);
}

TEST_CASE("nvJPEG gives nearly the CPU's pixels", "[gpu][nvjpeg]") {
  const std::vector<Target> targets = gpu_targets();
  if (targets.empty()) return;
  SKIP_UNLESS(nvjpeg_is_installed(), "nvJPEG is not built in, or not installed");
  for (const auto crop : {Augmentation::Crop::random, Augmentation::Crop::resized}) {
    const Difference jpegs = stream_jpegs(targets[0].backend->device(), crop, 1);
    CHECK_THAT(jpegs.method, Catch::Matchers::EndsWith("decoded on the GPU"));
    // The two enlarge the colour planes differently. A shift by one pixel would give about 20.
    CHECK(jpegs.worst_image < 3);
    CHECK(jpegs.worst_image > 0);  // or the CPU has done it all
  }
}

}  // namespace
}  // namespace fastnet::test
