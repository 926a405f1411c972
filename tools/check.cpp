#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "fastnet/commands/gradient_check.h"
#include "fastnet/core/error.h"
#include "fastnet/net/drawing.h"
#include "parser/text.h"
#include "tools/command.h"
#include "tools/network_flags.h"
#include "tools/table.h"

namespace fastnet::tools {
namespace {

std::string as_table(const std::vector<TensorCheck>& checks) {
  std::vector<std::vector<std::string>> cells{
      {"layer", "tensor", "result", "against differences", "device against reference"}};
  for (const TensorCheck& check : checks) {
    cells.push_back({printable(check.layer), printable(check.tensor),
                     check.fault.empty() ? "ok" : "WRONG",
                     check.difference_error ? fmt::format("{:.1e}", *check.difference_error) : "",
                     fmt::format("{:.1e}", check.device_error)});
  }
  return format_table(cells, 3);
}

std::string as_json(const std::vector<TensorCheck>& checks, bool passed) {
  using Json = nlohmann::ordered_json;
  Json tensors = Json::array();
  for (const TensorCheck& check : checks) {
    tensors.push_back(
        {{"layer", check.layer},
         {"tensor", check.tensor},
         {"passed", check.fault.empty()},
         {"difference_error", check.difference_error ? Json(*check.difference_error) : Json()},
         {"device_error", check.device_error}});
  }
  return Json{{"passed", passed}, {"tensors", tensors}}.dump() + "\n";
}

class Check : public Command {
  void declare(Flags& flags) override {
    network_.declare(flags);
    flags.add("--seed", seed_, "Seeds the inputs and the elements that are tried");
    flags.add("--json", json_, "Print one JSON object");
    declare_compute(flags, compute_);
  }

  void run() override {
    const Network network = network_.load();
    const std::unique_ptr<Backend> backend = open_backend(compute_).backend;
    const CompileOptions options = compile_options(compute_, *backend);
    log::info("checking each layer in double, and on {} in {}", backend->device().description(),
              to_string(options.precision));
    const std::vector<TensorCheck> checks = check_gradients(network, *backend, options, seed_);

    std::vector<std::string> faults;
    for (const TensorCheck& check : checks) {
      if (check.fault.empty()) continue;
      faults.push_back("layer " + parser::quote(check.layer) + ": " + check.fault);
    }
    fmt::print("{}", json_ ? as_json(checks, faults.empty()) : as_table(checks));
    if (!faults.empty()) throw Error(parser::join(faults, "\n"));
    log::info("all {} tensors passed", checks.size());
  }

  NetworkFlags network_;
  ComputeOptions compute_;
  int64_t seed_ = 0;
  bool json_ = false;
};

const Registration<Check> kCheck("check", "Check every layer's gradient by finite differences");

}  // namespace
}  // namespace fastnet::tools
