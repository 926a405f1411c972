// <fastnet/model.h>: the public face of LoadedModel and Evaluator.

#include <algorithm>
#include <bit>
#include <map>

#include "fastnet/data/image_files.h"
#include "fastnet/eval/model.h"
#include "fastnet/model.h"

namespace fastnet::inference {
namespace {

using Images = std::shared_ptr<const data::ImageSource>;

class ViewSource : public data::ImageSource {
 public:
  explicit ViewSource(std::span<const data::ImageView> views) : views_(views.begin(), views.end()) {
    for (size_t i = 0; i < views_.size(); ++i) {
      const Shape shape = views_[i].shape;
      data::checked_shape(shape.channels, shape.height, shape.width, label(i));
      if (views_[i].pixels == nullptr) throw InputError(label(i) + ": its pixels are null");
      if (shape.channels != views_[0].shape.channels) {
        throw InputError(label(i) + ": has other channels than image 0; predict them apart");
      }
      uniform_ = uniform_ && shape == views_[0].shape;
    }
    if (!uniform_ && views_[0].shape.channels != 1 && views_[0].shape.channels != 3) {
      throw InputError("images of several sizes must have 1 or 3 channels; predict them apart");
    }
  }

  size_t size() const override { return views_.size(); }
  std::optional<Shape> shape() const override {
    return uniform_ && !views_.empty() ? std::optional(views_[0].shape) : std::nullopt;
  }
  std::string name(size_t image) const override { return label(image); }
  data::ImageView read(size_t image, Shape /*enough*/, data::Image& /*scratch*/) const override {
    return views_[image];
  }

 private:
  static std::string label(size_t image) { return "image " + std::to_string(image); }

  std::vector<data::ImageView> views_;
  bool uniform_ = true;
};

}  // namespace

class Model::Impl {
 public:
  Impl(const checkpoint::Loaded& loaded, const ModelOptions& options)
      : checkpoint(loaded.path),
        classes(loaded.checkpoint.classes),
        pixel_rules(evaluation::saved_pixel_rules(loaded.checkpoint)),
        model(loaded, {.device = options.device, .precision = options.precision}, options.plugins),
        batch_size_(options.batch_size) {
    if (batch_size_ < 1) throw InputError("batch_size must be at least 1");
  }

  Rows predict(const Images& images) {
    return evaluate(images, {}, [](evaluation::Evaluator& each) { return each.probabilities(); });
  }

  Rows features(const Images& images, const std::string& layer) {
    const std::vector<std::string> keep =
        layer.empty() ? evaluation::inputs_of_last_fc(model.network()) : std::vector{layer};
    if (std::ranges::count(model.network().layers(), keep[0], &LayerFacts::name) == 0) {
      throw InputError("the network has no layer \"" + layer + "\"; `fastnet inspect` lists them");
    }
    return evaluate(images, keep, [&images](evaluation::Evaluator& evaluator) {
      Rows rows(images->size());
      evaluator.each_batch([&rows](std::span<const Sample> samples, std::span<const float> values) {
        for (size_t i = 0; i < samples.size(); ++i) {
          const size_t width = values.size() / samples.size();
          const std::span<const float> row = values.subspan(i * width, width);
          rows[samples[i].id].assign(row.begin(), row.end());
        }
      });
      return rows;
    });
  }

  std::string checkpoint;
  std::vector<std::string> classes;
  data::PixelRules pixel_rules;
  evaluation::LoadedModel model;

 private:
  struct Compiled {
    data::Split split;  // which the evaluator refers to
    std::optional<evaluation::Evaluator> evaluator;
  };

  // Batch sizes are powers of two, so that few programs are compiled and few rows are wasted.
  Rows evaluate(const Images& images, const std::vector<std::string>& keep,
                const std::function<Rows(evaluation::Evaluator&)>& pass) {
    const auto count = static_cast<uint32_t>(images->size());
    if (count == 0) return {};
    const auto rows = static_cast<int>(std::min<uint32_t>(std::bit_ceil(count), batch_size_));
    Compiled& compiled = compiled_[{rows, keep}];
    compiled.split = {count, images, std::vector<int32_t>(count)};
    if (compiled.evaluator) {
      compiled.evaluator->set_split(compiled.split);
    } else {
      compiled.evaluator = model.evaluator(compiled.split, rows, /*multiview=*/false, keep);
    }
    Rows result = pass(*compiled.evaluator);
    std::string damage;
    for (const data::Skipped& image : compiled.evaluator->skipped()) damage += image.reason + "\n";
    if (!damage.empty()) throw InputError(damage + "name only image files that are whole");
    return result;
  }

  int batch_size_;
  std::map<std::pair<int, std::vector<std::string>>, Compiled> compiled_;
};

Model::Model(const std::string& run, const ModelOptions& options)
    : impl_(std::make_unique<Impl>(checkpoint::load(run), options)) {}
Model::~Model() = default;
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;

const std::string& Model::checkpoint() const { return impl_->checkpoint; }
const std::vector<std::string>& Model::classes() const { return impl_->classes; }
Shape Model::input() const { return impl_->model.network().options().input; }

Model::Rows Model::predict(std::span<const data::ImageView> images) {
  return impl_->predict(std::make_shared<ViewSource>(images));
}
Model::Rows Model::predict(const std::vector<std::string>& files) {
  return impl_->predict(data::file_source(files, impl_->pixel_rules));
}
Model::Rows Model::features(std::span<const data::ImageView> images, const std::string& layer) {
  return impl_->features(std::make_shared<ViewSource>(images), layer);
}
Model::Rows Model::features(const std::vector<std::string>& files, const std::string& layer) {
  return impl_->features(data::file_source(files, impl_->pixel_rules), layer);
}

}  // namespace fastnet::inference
