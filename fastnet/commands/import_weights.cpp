#include "fastnet/commands/import_weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/checkpoint/safetensors.h"
#include "fastnet/core/error.h"
#include "fastnet/core/file.h"

namespace fastnet {
namespace {

checkpoint::Tensors read_tensors(const std::string& path) {
  checkpoint::Tensors tensors =
      checkpoint::parse_foreign_safetensors(MappedFile(path).bytes(), path);
  // PyTorch's DataParallel and torch.compile put these before every name.
  for (const std::string_view prefix : {"_orig_mod.", "module.", "_orig_mod."}) {
    const auto has_prefix = [&](const auto& tensor) { return tensor.name.starts_with(prefix); };
    if (!std::ranges::all_of(tensors, has_prefix)) continue;
    for (checkpoint::NamedTensor& tensor : tensors) tensor.name.erase(0, prefix.size());
  }
  return tensors;
}

// There is no data to look at, so the .cfg alone decides.
Preprocessing preprocessing_of(const Network& network) {
  const InputSettings& wanted = network.input_settings();
  const Shape input = network.options().input;
  if (!is_input_shape(input)) throw InputError("--input " + to_string(input) + " is too large");
  Preprocessing spec{.input = input,
                     .frame = input,
                     .augmentation = {wanted.crop.value_or(Augmentation::Crop::centre),
                                      wanted.mirror.value_or(false)},
                     .normalization = wanted.normalization(input).value_or(Normalization{})};
  if (spec.augmentation.crop == Augmentation::Crop::random && wanted.border) {
    spec.padding = *wanted.border;
  } else if (spec.augmentation.crop != Augmentation::Crop::centre) {
    spec.frame = usual_frame(input);
  }
  return spec;
}

}  // namespace

ImportReport import_weights(const Network& network, const std::string& path,
                            const std::vector<std::string>& classes, const std::string& run) {
  const checkpoint::Tensors tensors = read_tensors(path);
  const ParamLayout& params = network.params();
  std::vector<float> weights = network.initial_weights(0);
  ImportReport report{.missing = checkpoint::restore_params(tensors, params, weights)};
  report.taken = std::ssize(params.params()) - std::ssize(report.missing);
  for (const checkpoint::NamedTensor& tensor : tensors) {
    if (std::ranges::count(params.params(), tensor.name, &ParamInfo::name) == 0) {
      report.unused.push_back(tensor.name);
    } else if (!std::ranges::all_of(tensor.values, [](float v) { return std::isfinite(v); })) {
      throw InputError(fmt::format("{}: {} holds values that are not finite", path, tensor.name));
    }
  }
  if (report.taken == 0) {
    throw InputError(
        fmt::format("{}: no tensor matches the network by name and shape{}; name the "
                    "layers as the file's tensors are named",
                    path, report.missing.empty() ? "" : " (" + report.missing[0] + ")"));
  }

  const NetworkSource& source = network.source();
  checkpoint::Checkpoint saved{
      .classes = classes, .preprocessing = preprocessing_of(network), .net = source.layers.text};
  if (!source.overrides.keys.empty()) saved.settings.set("set", source.overrides.keys);
  if (source.params) saved.layer_params = source.params->text;
  checkpoint::append_params(saved.weights, params, weights);
  checkpoint::RunDirectory directory(run, 0);
  if (directory.resume())
    throw InputError(run + ": already holds a run; import into a new directory");
  directory.save(saved);
  return report;
}

}  // namespace fastnet
