#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "fastnet/core/error.h"
#include "fastnet/core/format.h"
#include "fastnet/net/drawing.h"
#include "parser/net_spec.h"
#include "parser/text.h"
#include "tools/command.h"
#include "tools/inspect_data.h"
#include "tools/network_flags.h"
#include "tools/table.h"

namespace fastnet::tools {
namespace {

using Role = LayerFacts::Role;

struct Row {
  const LayerFacts* layer = nullptr;
  int64_t flops = 0;         // of its convolutions and matrix products, forward, for one example
  int64_t output_bytes = 0;  // in fp32, for one example
};

struct Summary {
  std::vector<Row> rows;
  int64_t parameters = 0;
  int64_t flops = 0;
  int64_t output_bytes = 0;
};

Summary summarise(const Network& network) {
  std::vector<std::string> outputs;  // kept, so that layers that feed no cost are counted too
  for (const LayerFacts& layer : network.layers()) {
    if (layer.role == Role::hidden) outputs.push_back(layer.name);
  }
  const Program program = network.program(Mode::test, 1, {.pool_first = false}, outputs);
  std::map<std::string, int64_t> flops;
  for (const Op& op : program.ops) flops[op.layer] += static_cast<int64_t>(program.flops(op));

  Summary summary;
  for (const LayerFacts& layer : network.layers()) {
    const int64_t elements = layer.role == Role::cost ? 0 : layer.shape.size();
    const Row row{&layer, flops[layer.name], elements * int64_t{sizeof(float)}};
    summary.rows.push_back(row);
    summary.parameters += layer.parameters;
    summary.flops += row.flops;
    summary.output_bytes += row.output_bytes;
  }
  return summary;
}

std::string as_table(const Summary& summary, int batch_size) {
  const auto count = [](int64_t number) { return number == 0 ? "" : with_commas(number); };
  const auto memory = [](int64_t bytes, int copies) {
    return bytes == 0 ? "" : human_bytes(static_cast<double>(bytes) * copies);
  };
  std::vector<std::vector<std::string>> cells{
      {"layer", "type", "inputs", "output", "parameters", "FLOPs", "memory"}};
  for (const auto& [layer, flops, bytes] : summary.rows) {
    const std::string type = layer->type + (layer->neuron.empty() ? "" : ", " + layer->neuron);
    cells.push_back({printable(layer->name), printable(type),
                     printable(parser::join(layer->inputs, ",")),
                     layer->role == Role::cost ? "" : to_string(layer->shape),
                     count(layer->parameters), count(flops), memory(bytes, batch_size)});
  }
  cells.push_back({"total", "", "", "", count(summary.parameters), count(summary.flops),
                   memory(summary.output_bytes, batch_size)});
  return format_table(cells, 3) +
         fmt::format(
             "\nFLOPs: the convolutions and matrix products of one example's forward pass.\n"
             "Memory: outputs for a batch of {} in fp32, before any is reused. "
             "The weights take {}.\n",
             batch_size, human_bytes(static_cast<double>(summary.parameters) * sizeof(float)));
}

std::string as_tsv(const Summary& summary) {
  std::string tsv = "layer\tchannels\theight\twidth\tparameters\ttype\tflops\toutput_bytes\n";
  for (const auto& [layer, flops, bytes] : summary.rows) {
    if (layer->role != Role::hidden) continue;
    tsv += fmt::format("{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", printable(layer->name),
                       layer->shape.channels, layer->shape.height, layer->shape.width,
                       layer->parameters, layer->type, flops, bytes);
  }
  return tsv;
}

std::string as_json(const Summary& summary) {
  auto layers = nlohmann::ordered_json::array();
  for (const auto& [layer, flops, bytes] : summary.rows) {
    const auto [channels, height, width] = layer->shape;
    layers.push_back({{"layer", layer->name},
                      {"type", layer->type},
                      {"inputs", layer->inputs},
                      {"channels", channels},
                      {"height", height},
                      {"width", width},
                      {"parameters", layer->parameters},
                      {"flops", flops},
                      {"output_bytes", bytes}});
  }
  const nlohmann::ordered_json all{
      {"layers", layers}, {"parameters", summary.parameters}, {"flops", summary.flops}};
  return all.dump() + "\n";
}

class Inspect : public Command {
  void declare(Flags& flags) override {
    flags_ = flags;
    network_.declare(flags, /*required=*/false);
    data_.declare(flags);
    flags
        .add("--format", format_,
             "A table, a drawing through Graphviz, or the .cfg with its blocks expanded")
        .choices({"table", "tsv", "dot", "svg", "cfg"});
    flags.add("--batch-size", batch_size_, "The batch that the table gives memory for");
    flags.add("--json", json_, "Print one JSON object");
  }

  void run() override {
    if (batch_size_ < 1) throw InputError("--batch-size must be at least 1");
    if (json_ && format_ != "table") throw InputError("give either --json or --format");
    if (data_.wanted()) return data_.run(network_.files(), network_.input(), json_);
    for (const char* name : {"NET.cfg", "--input", "--classes"}) {
      if (flags_.value().given(name)) continue;
      throw InputError(fmt::format(
          "{} is required, unless --data names a data set to look at; see `fastnet inspect --help`",
          name));
    }
    fmt::print("{}", describe(network_.load()));
  }

  std::string describe(const Network& network) const {
    if (format_ == "cfg") {
      parser::Diagnostics reported;  // when the network was loaded
      return parser::expanded_text(network.source().layers, reported, network.source().overrides);
    }
    if (format_ == "dot") return draw_dot(network);
    if (format_ == "svg") return draw_svg(network);
    const Summary summary = summarise(network);
    if (json_) return as_json(summary);
    return format_ == "tsv" ? as_tsv(summary) : as_table(summary, batch_size_);
  }

  std::optional<Flags> flags_;
  NetworkFlags network_;
  DataInspector data_;
  std::string format_ = "table";
  int batch_size_ = 128;
  bool json_ = false;
};

const Registration<Inspect> kInspect("inspect",
                                     "List or draw a network's layers, or look at a data set");

}  // namespace
}  // namespace fastnet::tools
