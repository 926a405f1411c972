#include "fastnet/commands/contact_sheet.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fastnet/cpu/device.h"
#include "fastnet/data/encode_png.h"
#include "fastnet/ref/executor.h"

namespace fastnet::report {
namespace {

constexpr uint32_t kMostImages = 64;
constexpr int kGap = 2;
constexpr int kLeastSide = 64;  // smaller images are enlarged by a whole factor

std::vector<uint32_t> spread_over_classes(const data::Split& split) {
  std::vector<uint32_t> all(split.size);
  std::iota(all.begin(), all.end(), 0);
  std::ranges::stable_sort(all, {}, [&](uint32_t id) { return split.label(id); });
  std::vector<uint32_t> chosen(std::min(kMostImages, split.size));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = all[i * all.size() / chosen.size()];
  return chosen;
}

}  // namespace

ContactSheet draw_contact_sheet(const training::JobSpec& spec) {
  const std::vector<uint32_t> ids = spread_over_classes(spec.data.train);
  data::LoaderOptions loading = spec.loader_options(/*training=*/true, /*threads=*/0);
  loading.batch_size = static_cast<int>(ids.size());
  loading.resident_bytes = 0;
  loading.balanced = false;
  const auto device = cpu::make_device(1);
  const auto loader = data::make_data_loader(spec.data.train, spec.preprocessing, *device, loading);
  const Batch batch = loader->fetch(0, ids);
  device->main_queue().synchronize();
  if (batch.samples.empty()) throw InputError(loader->skipped()[0].reason);

  const Shape input = spec.preprocessing.input;
  Graph graph(Mode::test, loading.batch_size, {});
  const Value images = graph.image(input);
  graph.keep(images);
  const ref::Step step = ref::run(std::move(graph).finish(), {}, batch);

  const auto count = static_cast<int>(batch.samples.size());
  ContactSheet sheet{.columns = static_cast<int>(std::ceil(std::sqrt(count)))};
  const int zoom = ceil_div(kLeastSide, std::max(input.height, input.width));
  const int height = zoom * input.height + kGap;
  const int width = zoom * input.width + kGap;
  const Shape whole{input.channels == 3 ? 3 : 1, ceil_div(count, sheet.columns) * height + kGap,
                    sheet.columns * width + kGap};
  std::vector<uint8_t> pixels(whole.size(), 128);
  for (int n = 0; n < count; ++n) {
    sheet.samples.push_back(batch.samples[n].id);
    const double* image = &step[images][n * input.size()];
    for (int y = 0; y < zoom * input.height; ++y) {
      for (int x = 0; x < zoom * input.width; ++x) {
        const int64_t at = whole.index(0, n / sheet.columns * height + kGap + y,
                                       n % sheet.columns * width + kGap + x);
        for (int c = 0; c < whole.channels; ++c) {
          pixels[at + c] = static_cast<uint8_t>(
              std::clamp(image[input.index(c, y / zoom, x / zoom)], 0.0, 255.0));
        }
      }
    }
  }
  sheet.png = data::encode_png({pixels.data(), whole});
  return sheet;
}

}  // namespace fastnet::report
