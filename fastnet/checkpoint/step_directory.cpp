#include "fastnet/checkpoint/step_directory.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/safetensors.h"
#include "fastnet/core/checksum.h"
#include "fastnet/core/file.h"

namespace fastnet::checkpoint {
namespace {

constexpr const char* kMeanTensor = "input.mean";
constexpr uint64_t kMaxCfgBytes = uint64_t{64} << 20;
constexpr uint64_t kMaxTensorFileBytes = uint64_t{1} << 40;

std::vector<int64_t> to_dims(Shape shape) { return {shape.channels, shape.height, shape.width}; }

// Describes the mean image as a parameter, so that it is saved channel first as they are.
ParamLayout mean_layout(Shape input) {
  return ParamLayout({{.name = kMeanTensor, .dims = to_dims(input), .row = input}});
}

Record describe(const Preprocessing& preprocessing) {
  const std::vector<float>& scale = preprocessing.normalization.scale;
  return Record()
      .set("shape", to_dims(preprocessing.input))
      .set("frame", to_dims(preprocessing.frame))
      .set("padding", int64_t{preprocessing.padding})
      .set("crop", to_string(preprocessing.augmentation.crop))
      .set("mirror", preprocessing.augmentation.mirror)
      .set("test_views", int64_t{preprocessing.test_views})
      .set("scale", std::vector<double>(scale.begin(), scale.end()));
}

// Moves the mean image out of `state`.
Preprocessing read_preprocessing(const Record& record, Tensors& state, const std::string& origin) {
  const auto require = [&](bool holds, const char* key) {
    if (!holds) throw InputError(fmt::format("{}: the input's {} is not valid", origin, key));
  };
  const auto shape = [&](const char* key) {
    const std::vector<int64_t> dims = record.integers(key);
    require(dims.size() == 3, key);
    const Shape result{static_cast<int>(dims[0]), static_cast<int>(dims[1]),
                       static_cast<int>(dims[2])};
    require(to_dims(result) == dims && is_input_shape(result), key);
    return result;
  };
  const Shape input = shape("shape");
  const Shape frame = shape("frame");
  require(frame.channels == input.channels && frame.height >= input.height &&
              frame.width >= input.width,
          "frame");
  const int64_t padding = record.integer("padding");
  require(padding >= 0 && padding <= std::min(input.height, input.width), "padding");
  const std::vector<double> scale = record.reals("scale");
  require(scale.empty() || std::ssize(scale) == input.channels, "scale");
  const int64_t views = record.has("test_views") ? record.integer("test_views") : 1;
  require(views == 1 || views == 2 || views == 6, "test_views");

  Normalization normalization{.scale = {scale.begin(), scale.end()}};
  if (const NamedTensor* mean = find_tensor(state, kMeanTensor)) {
    require(mean->dims == to_dims(input), "mean");
    normalization.mean.resize(input.size());
    to_channel_last(mean_layout(input).params()[0], mean->values, normalization.mean);
    std::erase_if(state, [](const NamedTensor& tensor) { return tensor.name == kMeanTensor; });
  }
  return {input,
          frame,
          static_cast<int>(padding),
          {parse_crop(record.text("crop")), record.boolean("mirror")},
          std::move(normalization),
          static_cast<int>(views)};
}

std::string write_text(const std::string& path, std::string_view text) {
  File file(path, File::Mode::replace);
  file.write(text);
  file.commit();
  return checksum_text(checksum(text));
}

std::string write_tensors(const std::string& path, const Tensors& tensors,
                          const Tensors& more = {}) {
  std::vector<const NamedTensor*> all;
  for (const Tensors* group : {&tensors, &more}) {
    for (const NamedTensor& tensor : *group) {
      if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); })) {
        throw Diverged(tensor.name + " holds a value that is not finite");
      }
      all.push_back(&tensor);
    }
  }
  File file(path, File::Mode::replace);
  uint32_t sum = 0;
  write_safetensors(all, [&](std::string_view bytes) {
    file.write(bytes);
    sum = checksum(bytes, sum);
  });
  file.commit();
  return checksum_text(sum);
}

Manifest read_manifest(const std::string& folder) {
  const std::string path = folder + "/" + kManifestFile;
  return parse_manifest(read_file(path, kMaxManifestBytes), path);
}

}  // namespace

std::string step_name(int64_t step) { return fmt::format("step-{:09}", step); }

std::optional<int64_t> parse_step_name(const std::string& name) {
  int64_t step = -1;
  if (name.starts_with("step-")) std::from_chars(&name[5], name.data() + name.size(), step);
  return step >= 0 && name == step_name(step) ? std::optional(step) : std::nullopt;
}

std::vector<std::string> list_steps(const std::string& run) {
  std::vector<std::string> names;
  for (const DirectoryEntry& entry : list_directory(run)) {
    if (entry.is_directory && parse_step_name(entry.name)) names.push_back(entry.name);
  }
  std::ranges::sort(names, std::greater(), parse_step_name);
  return names;
}

void write_step(const std::string& folder, const Checkpoint& checkpoint) {
  const Preprocessing& preprocessing = checkpoint.preprocessing;
  Manifest manifest{.progress = checkpoint.progress,
                    .settings = checkpoint.settings,
                    .input = describe(preprocessing)};
  manifest.top.set("step", checkpoint.step);
  if (checkpoint.test_accuracy) manifest.top.set("test_accuracy", *checkpoint.test_accuracy);
  if (checkpoint.test_score) manifest.top.set("test_score", *checkpoint.test_score);
  manifest.top.set("classes", checkpoint.classes);

  const auto path = [&](const char* name) { return folder + "/" + name; };
  Record& sums = manifest.checksums;
  sums.set(kNetFile, write_text(path(kNetFile), checkpoint.net));
  if (checkpoint.layer_params) {
    sums.set(kLayerParamsFile, write_text(path(kLayerParamsFile), *checkpoint.layer_params));
  }
  sums.set(kWeightsFile, write_tensors(path(kWeightsFile), checkpoint.weights));
  Tensors mean;
  append_params(mean, mean_layout(preprocessing.input), preprocessing.normalization.mean);
  sums.set(kStateFile, write_tensors(path(kStateFile), checkpoint.state, mean));
  write_text(path(kManifestFile), to_yaml(manifest));
  sync_directory(folder);
}

Checkpoint read_step(const std::string& folder) {
  Manifest manifest = read_manifest(folder);
  const auto read = [&](const char* name, uint64_t max_bytes) {
    const std::string path = folder + "/" + name;
    std::string bytes = read_file(path, max_bytes);
    if (checksum_text(checksum(bytes)) != manifest.checksums.text(name)) {
      throw InputError(path + ": does not match its checksum in " + kManifestFile);
    }
    return bytes;
  };
  const auto read_tensors = [&](const char* name) {
    return parse_safetensors(read(name, kMaxTensorFileBytes), folder + "/" + name);
  };

  Checkpoint checkpoint{.step = manifest.top.integer("step"),
                        .progress = std::move(manifest.progress),
                        .settings = std::move(manifest.settings),
                        .classes = manifest.top.texts("classes"),
                        .net = read(kNetFile, kMaxCfgBytes),
                        .weights = read_tensors(kWeightsFile),
                        .state = read_tensors(kStateFile)};
  if (checkpoint.step < 0)
    throw InputError(folder + "/" + kManifestFile + ": its step is negative");
  if (manifest.top.has("test_accuracy"))
    checkpoint.test_accuracy = manifest.top.real("test_accuracy");
  if (manifest.top.has("test_score")) checkpoint.test_score = manifest.top.real("test_score");
  if (manifest.checksums.has(kLayerParamsFile)) {
    checkpoint.layer_params = read(kLayerParamsFile, kMaxCfgBytes);
  }
  checkpoint.preprocessing = read_preprocessing(manifest.input, checkpoint.state, folder);
  return checkpoint;
}

std::optional<double> read_test_accuracy(const std::string& folder) {
  try {
    const Record top = read_manifest(folder).top;
    return top.real(top.has("test_score") ? "test_score" : "test_accuracy");
  } catch (const UnreadableFile&) {
    throw;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace fastnet::checkpoint
