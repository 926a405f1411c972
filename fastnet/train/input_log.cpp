#include "fastnet/train/input_log.h"

#include <algorithm>

#include "fastnet/data/summary.h"
#include "parser/text.h"

namespace fastnet::training {
namespace {

// One value is its own mean, so the layer gives its bias whatever it is shown.
void warn_of_lone_values(const JobSpec& spec) {
  if (spec.batch_size() > 1) return;
  const Program program = spec.network.program(Mode::train, 1);
  const auto lone = std::ranges::find_if(program.ops, [&](const Op& each) {
    return each.is<op::BatchNorm>() && each.outputs.size() > 1 &&
           program[each.inputs[0]].shape.positions() == 1;
  });
  if (lone == program.ops.end()) return;
  log::warn(
      "layer {} is a batch norm over one value at --batch-size 1, so nothing before it can learn; "
      "use a larger batch",
      parser::quote(lone->layer));
}

}  // namespace

void log_input(const JobSpec& spec) {
  const data::DataSet& data = spec.data;
  log::info("{}: {} training and {} test samples in {}, seen as {}", data.format, data.train.size,
            data.test.size, data::describe_task(data), spec.options.input);
  warn_of_lone_values(spec);
  if (spec.options.data.empty()) return;  // a benchmark's noise
  data::log_description(data);
  for (const std::string& warning : data::image_warnings(data.train, spec.preprocessing))
    log::warn("{}", warning);
}

}  // namespace fastnet::training
