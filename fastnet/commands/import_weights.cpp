#include "fastnet/commands/import_weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/checkpoint/safetensors.h"
#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "fastnet/core/log.h"
#include "fastnet/data/summary.h"
#include "parser/text.h"

namespace fastnet {
namespace {

checkpoint::Tensors read_tensors(const std::string& path) {
  const MappedFile file(path);
  const bool is_zip = file.bytes().starts_with("PK\3\4");
  if (is_zip || file.bytes().starts_with("\x80\x02\x8a\x0a")) {
    throw InputError(fmt::format(
        "{}: is a {}, as torch.save writes, and not safetensors; run `python -m fastnet "
        "convert torchvision:NAME RUN --weights FILE` (or timm:NAME), which needs no .cfg, or "
        "rewrite it with safetensors.torch.save_file()",
        path, is_zip ? "zip archive" : "pickle"));
  }
  return checkpoint::parse_foreign_safetensors(file.bytes(), path);
}

// DataParallel, torch.compile, Lightning and other wrappers put their own names first. Drops the
// prefix that makes the most names match.
void drop_prefix(checkpoint::Tensors& tensors, const ParamLayout& params) {
  std::set<std::string_view> wanted;
  for (const ParamInfo& param : params.params()) wanted.insert(param.name);
  std::map<std::string, int64_t> matches{{"", 0}};
  for (const checkpoint::NamedTensor& tensor : tensors) {
    const std::string_view name = tensor.name;
    for (size_t start = 0; start < name.size();
         start = std::min(name.find('.', start), name.size()) + 1) {
      if (wanted.contains(name.substr(start))) ++matches[tensor.name.substr(0, start)];
    }
  }
  const std::string prefix =
      std::ranges::max_element(matches, {}, [](const auto& one) { return one.second; })->first;
  if (prefix.empty()) return;
  log::info("the prefix {} is dropped from the file's names", parser::quote(prefix));
  std::stable_partition(tensors.begin(), tensors.end(),
                        [&](const auto& tensor) { return tensor.name.starts_with(prefix); });
  for (checkpoint::NamedTensor& tensor : tensors) {
    if (tensor.name.starts_with(prefix)) tensor.name.erase(0, prefix.size());
  }
}

void warn_of_gaps(const Network& network, const ImportReport& report, const std::string& path) {
  if (report.missing.empty() && 2 * report.unused.size() <= static_cast<size_t>(report.taken))
    return;
  const std::string problem =
      report.missing.empty()
          ? fmt::format(
                "{}: {} of its tensors are not used, such as {}; is it for another network?", path,
                report.unused.size(), parser::quote(report.unused[0]))
          : fmt::format(
                "{}: ONLY {} OF THE NETWORK'S {} TENSORS MATCH ({}). The others keep their random "
                "first values, so the run predicts nonsense until it is trained; is the file for "
                "another network?",
                path, report.taken, network.params().params().size(), report.missing[0]);
  if (network.options().strict) throw InputError(problem + "\n--strict makes warnings errors");
  log::warn("{}", problem);
}

// There is no data to look at, so the .cfg alone decides.
Preprocessing preprocessing_of(const Network& network) {
  const InputSettings& wanted = network.input_settings();
  const Shape input = network.options().input;
  if (!is_input_shape(input)) throw InputError("--input " + to_string(input) + " is too large");
  Preprocessing preprocessing{
      .input = input,
      .frame = input,
      .augmentation = {wanted.crop.value_or(Augmentation::Crop::centre),
                       wanted.mirror.value_or(false)},
      .normalization = wanted.normalization(input).value_or(Normalization{})};
  if (preprocessing.augmentation.crop == Augmentation::Crop::random && wanted.border) {
    preprocessing.padding = *wanted.border;
  } else if (preprocessing.augmentation.crop != Augmentation::Crop::centre) {
    preprocessing.frame = usual_frame(input);
  }
  if (wanted.resize > 0) preprocessing.frame = augment::resized_frame(input, wanted.resize);
  preprocessing.test_views = wanted.test_views;
  return preprocessing;
}

}  // namespace

ImportReport import_weights(const Network& network, const std::string& path,
                            const std::vector<std::string>& classes, const std::string& run) {
  checkpoint::Tensors tensors = read_tensors(path);
  const ParamLayout& params = network.params();
  drop_prefix(tensors, params);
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
    throw InputError(fmt::format(
        "{}: no tensor matches the network by name and shape{}; name the "
        "layers as the file's tensors are named: {}",
        path, report.missing.empty() ? "" : " (" + report.missing[0] + ")",
        tensors.empty() ? "it has none" : parser::quote(tensors[0].name) + " and so on"));
  }
  warn_of_gaps(network, report, path);

  const NetworkSource& source = network.source();
  checkpoint::Checkpoint saved{
      .classes = classes, .preprocessing = preprocessing_of(network), .net = source.layers.text};
  if (!source.overrides.keys.empty()) saved.settings.set("set", source.overrides.keys);
  if (source.params) saved.layer_params = source.params->text;
  if (const std::string warning = data::normalization_warning(saved.preprocessing.normalization);
      !warning.empty()) {
    if (network.options().strict) throw InputError(warning + "\n--strict makes warnings errors");
    log::warn("{}", warning);
  }
  checkpoint::append_params(saved.weights, params, weights);
  checkpoint::RunDirectory directory(run, 0);
  if (directory.resume())
    throw InputError(run + ": already holds a run; import into a new directory");
  directory.save(saved);
  return report;
}

}  // namespace fastnet
