// Picks a batch's samples, has another loader bring their images, and adds their targets.

#include <algorithm>

#include "fastnet/data/balanced_sampler.h"
#include "fastnet/data/loaders.h"
#include "fastnet/data/sources.h"

namespace fastnet::data {
namespace {

class TargetLoader final : public DataLoader {
 public:
  TargetLoader(Split split, const Preprocessing& preprocessing, Device& device,
               const LoaderOptions& options)
      : split_(std::move(split)), values_(split_.targets.size()) {
    // Training may decode a large JPEG file at a smaller scale. A score must not depend on that.
    if (!options.training) split_.images = full_size_source(split_.images);
    if (options.training && options.balanced) sampler_.emplace(split_, options.seed);
    images_ = make_image_loader(split_, preprocessing, device, options);
  }

  void announce(int64_t epoch, std::span<const uint32_t> ids) override {
    images_->announce(epoch, drawn(epoch, ids));
  }

  Batch fetch(int64_t epoch, std::span<const uint32_t> ids) override {
    Batch batch = images_->fetch(epoch, drawn(epoch, ids));
    targets_.clear();
    for (size_t i = 0; i < values_.size(); ++i) {
      const TargetTable& table = split_.targets[i];
      values_[i].clear();
      for (const Sample& sample : batch.samples) {
        const std::span<const float> row = table.row(split_.image(sample.id));
        values_[i].insert(values_[i].end(), row.begin(), row.end());
      }
      targets_.push_back({table.name, table.shape, values_[i]});
    }
    batch.targets = targets_;
    return batch;
  }

  std::span<const Skipped> skipped() const override { return images_->skipped(); }
  double waited_seconds() const override { return images_->waited_seconds(); }
  bool resident() const override { return images_->resident(); }
  std::string method() const override { return images_->method(); }

 private:
  std::span<const uint32_t> drawn(int64_t epoch, std::span<const uint32_t> ids) {
    if (!sampler_) return ids;
    drawn_.clear();
    for (const uint32_t id : ids) drawn_.push_back((*sampler_)(epoch, id));
    return drawn_;
  }

  Split split_;
  std::optional<BalancedSampler> sampler_;
  std::unique_ptr<DataLoader> images_;
  std::vector<uint32_t> drawn_;
  std::vector<std::vector<float>> values_;  // of the latest batch, by table
  std::vector<nn::TargetRows> targets_;
};

}  // namespace

std::unique_ptr<DataLoader> make_data_loader(const Split& split, const Preprocessing& preprocessing,
                                             Device& device, const LoaderOptions& options) {
  return std::make_unique<TargetLoader>(split, preprocessing, device, options);
}

}  // namespace fastnet::data
