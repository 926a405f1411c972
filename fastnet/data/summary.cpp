#include "fastnet/data/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "fastnet/core/escape.h"
#include "fastnet/core/log.h"
#include "fastnet/data/views.h"
#include "parser/text.h"

namespace fastnet::data {
namespace {

std::string describe_split(const DataSet& data, const Split& split, const char* use) {
  constexpr size_t kShown = 8;
  const bool numbers = data.task == nn::Task::regression;
  const auto counts = numbers ? std::vector<int64_t>() : class_counts(split, data.classes.size());
  const auto statistics = numbers ? target_statistics(split.targets.at(0)) : TargetStatistics{};
  std::string line = fmt::format("{} {}{}:", use, split.size,
                                 split.origin.empty() ? " images" : " from " + split.origin);
  for (size_t i = 0; i < std::min(kShown, data.classes.size()); ++i) {
    line += fmt::format("{} {} ", i == 0 ? "" : ",", parser::quote(data.classes[i]));
    line += numbers ? fmt::format("{:.4g} ± {:.4g}", statistics.mean[i], statistics.deviation[i])
                    : std::to_string(counts[i]);
  }
  if (data.classes.size() <= kShown) return line;
  line += fmt::format(" and {} more", data.classes.size() - kShown);
  if (numbers) return line;
  return line + fmt::format(", with {} to {} images each", std::ranges::min(counts),
                            std::ranges::max(counts));
}

std::vector<std::string> class_warnings(const DataSet& data) {
  if (data.task != nn::Task::multiclass || data.train.size == 0) return {};
  const std::vector<int64_t> counts = class_counts(data.train, data.classes.size());
  if (std::ranges::max(counts) == std::ssize(data.train.labels)) {
    return {"all training images are of one class, so a classifier has nothing to learn"};
  }
  std::map<std::string, std::string> spellings;
  for (const std::string& name : data.classes) {
    const std::string& first = spellings.try_emplace(parser::lower(name), name).first->second;
    // Single letters are the classes of handwriting.
    if (first == name || name.size() == 1) continue;
    return {fmt::format("{} and {} are two classes; if they are one, spell them alike",
                        parser::quote(first), parser::quote(name))};
  }
  const auto unseen =
      std::ranges::find_if(data.test.labels, [&](int32_t label) { return counts[label] == 0; });
  if (unseen == data.test.labels.end()) return {};
  return {fmt::format("the class {} is tested, but has no training images",
                      parser::quote(data.classes[*unseen]))};
}

}  // namespace

std::vector<int64_t> class_counts(const Split& split, size_t classes) {
  std::vector<int64_t> counts(classes);
  const auto table = std::ranges::find(split.targets, nn::kTargets, &TargetTable::name);
  if (table == split.targets.end()) {
    for (const int32_t label : split.labels) ++counts.at(label);
  } else {
    for (size_t i = 0; i < table->values->size(); ++i)
      counts[i % classes] += (*table->values)[i] > 0.5 ? 1 : 0;
  }
  return counts;
}

TargetStatistics target_statistics(const TargetTable& table) {
  const auto width = static_cast<size_t>(table.shape.size());
  const std::vector<float>& values = *table.values;
  const double share = static_cast<double>(width) / static_cast<double>(values.size());
  TargetStatistics result{std::vector<double>(width), std::vector<double>(width)};
  for (size_t i = 0; i < values.size(); ++i) result.mean[i % width] += share * values[i];
  for (size_t i = 0; i < values.size(); ++i) {
    result.deviation[i % width] += share * std::pow(values[i] - result.mean[i % width], 2);
  }
  for (double& deviation : result.deviation) deviation = std::sqrt(deviation);
  return result;
}

std::string describe_task(const DataSet& data) {
  const size_t count = data.classes.size();
  if (data.task == nn::Task::multiclass) return fmt::format("{} classes", count);
  return fmt::format("{} {}{}", count,
                     data.task == nn::Task::regression ? "regression target" : "label",
                     count == 1 ? "" : "s");
}

std::vector<std::string> describe(const DataSet& data) {
  std::vector<std::string> lines;
  if (!data.train.labels.empty() && !data.classes.empty())
    lines.push_back(describe_split(data, data.train, "training on"));
  if (!data.test.labels.empty() && !data.classes.empty())
    lines.push_back(describe_split(data, data.test, "testing on"));
  lines.insert(lines.end(), data.notes.begin(), data.notes.end());
  if (data.format == "a CSV file" || data.task != nn::Task::multiclass) {
    lines.push_back(
        fmt::format("the task is {}, with {} (--task)", to_string(data.task), describe_task(data)));
  }
  for (std::string& line : lines) line = text::escape(line);
  return lines;
}

std::vector<std::string> all_warnings(const DataSet& data) {
  std::vector<std::string> warnings = class_warnings(data);
  for (const std::string& warning : data.warnings) warnings.push_back(text::escape(warning));
  return warnings;
}

void log_description(const DataSet& data) {
  for (const std::string& line : describe(data)) log::info("{}", line);
  for (const std::string& warning : all_warnings(data)) log::warn("{}", warning);
}

std::string normalization_warning(const Normalization& normalization) {
  const auto& [mean, scale] = normalization;
  if (mean.empty() || scale.empty() || std::ranges::max(mean) > 1 || std::ranges::min(scale) < 1)
    return "";
  if (std::ranges::max(mean) <= 0 && std::ranges::max(scale) == 1) return "";
  return fmt::format(
      "the data layer's mean and std look like PyTorch's, for pixels from 0 to 1, but pixels run "
      "from 0 to 255 here; multiply both by 255, which gives {:.5g} and {:.5g} for the first "
      "channel",
      255 * mean[0], 255 / scale[0]);
}

std::vector<std::string> image_warnings(const Split& split, const Preprocessing& preprocessing) {
  const size_t count = std::min<size_t>(split.images->size(), 32);
  const auto& [mean, scale] = preprocessing.normalization;
  std::vector<std::vector<uint8_t>> views;
  Image scratch;
  int brightest = 0;
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    std::vector<uint8_t> view(preprocessing.input.size());
    try {
      render_view(*split.images, i * split.images->size() / count, preprocessing, {}, scratch,
                  view.data());
    } catch (const DamagedImage&) {
      continue;
    }
    brightest = std::max<int>(brightest, std::ranges::max(view));
    for (size_t j = 0; j < view.size() && !scale.empty() && !mean.empty(); ++j) {
      squares += std::pow((view[j] - double{mean[j]}) * scale[j % scale.size()], 2);
    }
    views.push_back(std::move(view));
  }
  std::vector<std::string> warnings;
  if (views.empty()) return warnings;
  const std::string advice = "; `fastnet inspect --data D --sheet FILE.png` shows them";
  if (views.size() > 1 && std::ranges::count(views, views[0]) == std::ssize(views)) {
    warnings.push_back(fmt::format("{} sampled images are all alike as the network sees them{}",
                                   views.size(), advice));
  } else if (brightest < 16) {
    warnings.push_back(
        fmt::format("the images are nearly black: the brightest pixel of {} is {} of 255{}",
                    views.size(), brightest, advice));
  }
  const double size = std::sqrt(squares / static_cast<double>(views.size() * views[0].size()));
  const bool scaled = !scale.empty() && std::ranges::count(scale, 1.0F) < std::ssize(scale);
  if (std::string warning = normalization_warning(preprocessing.normalization); !warning.empty()) {
    warnings.push_back(std::move(warning));
  } else if (scaled && !mean.empty() && (size > 20 || size < 0.02)) {
    warnings.push_back(
        fmt::format("normalised pixels have a typical size of {:.3g}, where about 1 is meant; the "
                    "data layer's mean "
                    "and std are for pixels from 0 to 255",
                    size));
  }
  return warnings;
}

}  // namespace fastnet::data
