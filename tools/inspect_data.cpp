#include "tools/inspect_data.h"

#include <fmt/core.h>

#include "fastnet/commands/contact_sheet.h"
#include "fastnet/core/escape.h"
#include "fastnet/core/file.h"
#include "fastnet/data/summary.h"
#include "fastnet/net/plugin.h"
#include "tools/output_file.h"
#include "tools/table.h"
#include "tools/train_flags.h"

namespace fastnet::tools {
namespace {

// Without a network of the user's, any that fits will do.
NetworkSource stand_in(size_t classes) {
  return {
      {"the stand-in network",
       fmt::format("[pool]\ntype=globalpool\n[fc]\ntype=fc\noutputSize={}\n[probs]\ntype=softmax\n",
                   classes)}};
}

std::string class_table(const data::DataSet& data) {
  const bool numbers = data.task == nn::Task::regression;
  std::vector<std::vector<std::string>> cells{{numbers ? "target" : "class", "train", "test"}};
  for (const std::string& name : data.classes) cells.push_back({text::escape(name)});
  for (const data::Split* split : {&data.train, &data.test}) {
    const auto counts = data::class_counts(*split, data.classes.size());
    const auto statistics =
        numbers ? data::target_statistics(split->targets.at(0)) : data::TargetStatistics{};
    for (size_t i = 0; i < counts.size(); ++i) {
      cells[i + 1].push_back(
          numbers ? fmt::format("{:.4g} +/- {:.4g}", statistics.mean[i], statistics.deviation[i])
                  : std::to_string(counts[i]));
    }
  }
  return format_table(cells, 1);
}

checkpoint::Record as_record(const training::JobSpec& spec,
                             const std::vector<std::string>& warnings) {
  const data::DataSet& data = spec.data;
  checkpoint::Record record;
  record.set("format", data.format)
      .set("task", to_string(data.task))
      .set("input", spec.options.input)
      .set("classes", data.classes);
  for (const auto& [name, split] :
       {std::pair{"train", &data.train}, std::pair{"test", &data.test}}) {
    record.set(name, split->origin).set(fmt::format("{}_samples", name), int64_t{split->size});
    if (data.task == nn::Task::regression) continue;
    record.set(fmt::format("{}_counts", name), data::class_counts(*split, data.classes.size()));
  }
  return record.set("notes", data.notes).set("warnings", warnings);
}

}  // namespace

void DataInspector::declare(Flags& flags) {
  for (const Setting& setting : settings_of(options_)) {
    if ((setting.group == "Data" || setting.group == "Augmentation") && setting.name != "input")
      declare_setting(flags, setting);
  }
  flags.add("--sheet", sheet_, "Write a PNG of training images as the network sees them")
      .group("Data");
}

void DataInspector::run(const NetworkFiles& network, std::optional<Shape> input, bool json) {
  if (options_.data.empty()) throw InputError("--sheet draws a data set; name one with --data");
  if (!sheet_.empty()) check_output_file(sheet_, ".png", "--sheet");
  options_.network = network;
  validate(options_);
  load_plugins(network.plugins);
  data::DataSet opened = training::open_training_data(options_);
  options_.input = to_string(input.value_or(opened.input.value_or(Shape{3, 224, 224})));
  const NetworkSource source = network.path.empty()
                                   ? stand_in(opened.classes.size())
                                   : read_network_source(network.path, network.layer_params);
  const training::JobSpec spec = training::make_job_spec(options_, source, std::move(opened));
  const data::DataSet& data = spec.data;

  std::vector<std::string> warnings = data::all_warnings(data);
  for (std::string& warning : data::image_warnings(data.train, spec.preprocessing))
    warnings.push_back(std::move(warning));
  for (const std::string& warning : warnings) log::warn("{}", warning);
  checkpoint::Record record = as_record(spec, warnings);
  if (!sheet_.empty()) {
    const report::ContactSheet sheet = report::draw_contact_sheet(spec);
    replace_file(sheet_, sheet.png);
    std::vector<std::string> images;
    for (const uint32_t id : sheet.samples) images.push_back(data.train.images->name(id));
    record.set("sheet", images);
    log::info("{}: {} training images in rows of {}, in the order of their classes", sheet_,
              images.size(), sheet.columns);
  }
  if (json) return fmt::print("{}\n", record.json());
  fmt::print(
      "{}: {}, {}, seen as {}\n", data.format, data::describe_task(data),
      data.image_shape ? "images of " + to_string(*data.image_shape) : "images of several sizes",
      spec.options.input);
  for (const std::string& line : data::describe(data)) fmt::print("{}\n", line);
  fmt::print("\n{}", class_table(data));
}

}  // namespace fastnet::tools
