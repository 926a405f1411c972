#pragma once

// Predicting from a program of your own:
//
//   fastnet::inference::Model model("run");
//   const fastnet::data::ImageView image{pixels, {3, height, width}};
//   const std::vector<float> probabilities = model.predict({&image, 1}).front();

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fastnet/data/image.h"

namespace fastnet::inference {

struct ModelOptions {
  std::string device = "auto";     // auto, cpu, cuda or cuda:K
  std::string precision = "auto";  // auto, fp32, tf32 or bf16
  std::vector<std::string> plugins;
  int batch_size = 64;  // the most images that are computed at once
};

// A trained network on a device. One thread uses it at a time. Bad input throws an InputError.
class Model {
 public:
  using Rows = std::vector<std::vector<float>>;  // one for each image

  // `run` is a run directory, or one checkpoint in it.
  explicit Model(const std::string& run, const ModelOptions& options = {});
  ~Model();
  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;

  const std::string& checkpoint() const;  // the folder that was loaded
  const std::vector<std::string>& classes() const;
  Shape input() const;

  // Images are bytes, channel last, of any size. They are resized, cropped and normalised as the
  // run's test images were. The probabilities are in the order of classes().
  Rows predict(std::span<const data::ImageView> images);
  Rows predict(const std::vector<std::string>& files);

  // A layer's output, flattened channel first. By default, what enters the last fc layer.
  Rows features(std::span<const data::ImageView> images, const std::string& layer = {});
  Rows features(const std::vector<std::string>& files, const std::string& layer = {});

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace fastnet::inference
