// Tests that walk the registry, so that no layer type can be left out of them.

#include <map>
#include <set>

#include "fastnet/commands/gradient_check.h"
#include "fastnet/core/file.h"
#include "fastnet/net/registry.h"
#include "fastnet/ref/finite_differences.h"
#include "tests/layers/samples.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/networks.h"
#include "tests/support/paths.h"

namespace fastnet::test {
namespace {

TEST_CASE("there is a sample of every layer type") {
  for (const std::string& type : layer_type_names()) {
    INFO(type);
    CHECK(kSections.contains(type));
  }
}

BACKEND_TEST(layer_gradients, "every layer passes the gradient check") {
  if (target.precision == Precision::tf32) return;
  for (const auto& [type, keys] : kSections) {
    if (type == "data") continue;
    INFO(type << " " << keys);
    const Network network = around(type, keys);
    const auto position = static_cast<size_t>(&layer_of(network, "x") - network.layers().data());
    const auto checks = check_layer(network, position, *target.backend, {target.precision}, 1);
    CHECK(checks.size() >= 2);
    for (const TensorCheck& check : checks) {
      INFO(check.tensor << ": device error " << check.device_error);
      CHECK_THAT(check.fault, Catch::Matchers::Equals(""));
    }
  }
}

TEST_CASE("the gradient of a whole network around every layer is right") {
  HostBatch batch = random_batch(kOblong.input, 2, 3, 1);
  // Small, so that nothing saturates; but not black, where all channels would tie at their bias.
  for (uint8_t& pixel : batch.pixels) pixel = 1 + pixel % 3;
  for (const auto& [type, keys] : kSections) {
    const Network network = around(type, keys);
    const Program program = network.program(Mode::train, 3);
    const std::vector<float> initial = network.initial_weights(1);
    std::vector<double> weights(initial.begin(), initial.end());

    const ref::Step step = ref::run(program, weights, batch.view());
    CHECK(step.report.squared_norm > 1e-4);
    for (const ParamInfo& param : program.params.params()) {
      if (param.is_state) continue;
      INFO(type << " " << keys << ": " << param.name);
      CHECK(ref::gradient_error(program, weights, batch.view(), step, param, 1) <
            ref::kGradientTolerance);
    }
  }
}

// The parts of the manual's reference whose heading names the type, and the part on every layer.
std::string reference_for(const std::string& type) {
  const std::string page = read_file(source_dir() + "/docs/layers.md", 1 << 20);
  std::string parts;
  bool named = false;
  for (size_t begin = 0; begin != std::string::npos;) {
    const size_t end = page.find("\n## ", begin + 1);
    const std::string part = page.substr(begin, end - begin);
    const std::string heading = part.substr(0, part.find('\n', 1));
    const bool own = heading.find('`' + type + '`') != std::string::npos;
    if (own || heading == "\n## Every layer") parts += part;
    named = named || own;
    begin = end;
  }
  return named ? parts : "";
}

TEST_CASE("the manual has every layer type and key, and no others") {
  std::map<std::string, std::set<std::string>> keys;
  std::set<std::string> all;
  const auto collect = [&](const Network& network) {
    for (const LayerFacts& layer : network.layers()) {
      keys[layer.type].insert(layer.keys.begin(), layer.keys.end());
      all.insert(layer.keys.begin(), layer.keys.end());
    }
  };
  for (const auto& [type, section] : kSections) collect(around(type, section));
  collect(
      network_of("[c] type=conv numFilter=2 filterSize=1 [l] type=local numFilter=2 filterSize=1 "
                 "[p] type=pool poolSize=2 stride=2 [f] type=fc outputSize=3 [s] type=softmax"));
  collect(network_of("[DEFAULT] optimizer=adamw [f] type=fc outputSize=3 [b] type=batchnorm"));
  for (const std::string& type : layer_type_names()) {
    const std::string reference = reference_for(type);
    for (const std::string& key : keys.at(type)) {
      INFO(type << " " << key);
      CHECK(reference.find('`' + key + '`') != std::string::npos);
    }
    for (size_t at = 0; (at = reference.find("\n| `", at)) != std::string::npos;) {
      at += 4;
      const std::string key = reference.substr(at, reference.find('`', at) - at);
      INFO(key);
      CHECK(all.contains(key));
    }
  }
}

}  // namespace
}  // namespace fastnet::test
