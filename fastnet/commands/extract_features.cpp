#include "fastnet/commands/extract_features.h"

#include <algorithm>
#include <filesystem>

#include "fastnet/core/file.h"
#include "fastnet/core/log.h"
#include "fastnet/data/formats/numpy_array.h"
#include "fastnet/eval/model.h"
#include "fastnet/train/resume.h"

namespace fastnet {
namespace {

// Rows go to disk as they come, since they need not fit in memory.
class NpyWriter {
 public:
  NpyWriter(const std::string& path, const char* type)
      : path_(path), type_(type), file_(path + ".partial", File::Mode::replace) {
    file_.write(data::npy_header(type_, {}));
  }

  void append(std::span<const std::byte> values) { file_.write(values.data(), values.size()); }

  void finish(const std::vector<int64_t>& dims) {
    file_.rewind();
    file_.write(data::npy_header(type_, dims));
    file_.commit();
    rename_path(file_.path(), path_);
  }

 private:
  std::string path_;
  const char* type_;
  File file_;
};

void write_split_features(const evaluation::LoadedModel& model, const data::Split& split,
                          int batch_size, const std::string& stem) {
  evaluation::Evaluator evaluator = model.evaluator(split, batch_size, /*multiview=*/false,
                                                    evaluation::inputs_of_last_fc(model.network()));
  NpyWriter features(stem + "_features.npy", "<f4");
  NpyWriter labels(stem + "_labels.npy", "<i4");
  int64_t rows = 0;
  int64_t values = 0;
  evaluator.each_batch([&](std::span<const Sample> samples, std::span<const float> batch) {
    features.append(std::as_bytes(batch));
    for (const Sample& sample : samples) labels.append(std::as_bytes(std::span(&sample.label, 1)));
    rows += std::ssize(samples);
    values += std::ssize(batch);
  });
  features.finish({rows, rows > 0 ? values / rows : 0});
  labels.finish({rows});
  log::info("wrote {} rows to {}_features.npy", rows, stem);
}

}  // namespace

void check_features_folder(const std::string& folder) {
  for (const std::string& stem : {folder + "/train", folder + "/test"}) {
    if (!is_file(stem + "_labels.npy") || is_file(stem + "_features.npy")) continue;
    throw InputError(stem + "_labels.npy: would be replaced; choose another --output_dir");
  }
}

void write_features(const TrainOptions& asked, const std::string& folder) {
  const checkpoint::Loaded loaded = checkpoint::load(asked.checkpoint_dir);
  const TrainOptions options = training::inherit_settings(asked, loaded);
  const evaluation::LoadedModel model(loaded, options.job.compute, options.network.plugins);
  const data::DataSet data = training::open_training_data(options);
  std::error_code reported_on_opening;
  std::filesystem::create_directories(folder, reported_on_opening);
  const auto batch_size = static_cast<int>(options.batch_size);
  write_split_features(model, data.train, batch_size, folder + "/train");
  write_split_features(model, data.test, batch_size, folder + "/test");
}

}  // namespace fastnet
