#include "fastnet/data/sources.h"

#include <fmt/core.h>

#include <utility>

#include "fastnet/data/decode/decode.h"

namespace fastnet::data {
namespace {

class ArraySource final : public ImageSource {
 public:
  explicit ArraySource(ImageArray array) : array_(std::move(array)) {}

  size_t size() const override { return array_.count; }
  std::optional<Shape> shape() const override { return array_.shape; }
  std::string name(size_t image) const override {
    return fmt::format("{} (image {})", array_.name, image);
  }
  ImageView read(size_t image, Shape /*enough*/, Image& scratch) const override {
    if (array_.file != nullptr) array_.file->check_unchanged();
    const uint8_t* pixels = array_.pixels + image * array_.shape.size();
    if (!array_.planar) return {pixels, array_.shape};
    scratch.resize(array_.shape);
    interleave(pixels, array_.shape, scratch.pixels.data());
    return scratch.view();
  }

 private:
  ImageArray array_;
};

class SubsetSource final : public ImageSource {
 public:
  SubsetSource(std::shared_ptr<const ImageSource> images, std::vector<uint32_t> chosen)
      : images_(std::move(images)), chosen_(std::move(chosen)) {}

  size_t size() const override { return chosen_.size(); }
  std::optional<Shape> shape() const override { return images_->shape(); }
  std::string name(size_t image) const override { return images_->name(chosen_[image]); }
  std::string key(size_t image) const override { return images_->key(chosen_[image]); }
  ImageView read(size_t image, Shape enough, Image& scratch) const override {
    return images_->read(chosen_[image], enough, scratch);
  }
  std::string encoded(size_t image) const override { return images_->encoded(chosen_[image]); }
  std::optional<FilePlace> place(size_t image) const override {
    return images_->place(chosen_[image]);
  }

 private:
  std::shared_ptr<const ImageSource> images_;
  std::vector<uint32_t> chosen_;
};

class FullSizeSource final : public ImageSource {
 public:
  explicit FullSizeSource(std::shared_ptr<const ImageSource> images) : images_(std::move(images)) {}

  size_t size() const override { return images_->size(); }
  std::optional<Shape> shape() const override { return images_->shape(); }
  std::string name(size_t image) const override { return images_->name(image); }
  ImageView read(size_t image, Shape /*enough*/, Image& scratch) const override {
    return images_->read(image, kFullSize, scratch);
  }
  std::string encoded(size_t image) const override { return images_->encoded(image); }
  std::optional<FilePlace> place(size_t image) const override { return images_->place(image); }

 private:
  std::shared_ptr<const ImageSource> images_;
};

}  // namespace

std::shared_ptr<const ImageSource> full_size_source(std::shared_ptr<const ImageSource> images) {
  return std::make_shared<FullSizeSource>(std::move(images));
}

std::shared_ptr<const ImageSource> array_source(ImageArray array) {
  return std::make_shared<ArraySource>(std::move(array));
}

std::shared_ptr<const ImageSource> array_source(std::string name, std::vector<uint8_t> pixels,
                                                Shape shape, bool planar) {
  const auto owner = std::make_shared<std::vector<uint8_t>>(std::move(pixels));
  return array_source(
      {std::move(name), owner, owner->data(), owner->size() / shape.size(), shape, planar});
}

std::shared_ptr<const ImageSource> subset_source(std::shared_ptr<const ImageSource> images,
                                                 std::vector<uint32_t> chosen) {
  return std::make_shared<SubsetSource>(std::move(images), std::move(chosen));
}

}  // namespace fastnet::data
