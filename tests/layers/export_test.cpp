// Exported networks, run by ONNX Runtime.

#include "fastnet/onnx/export.h"

#include "fastnet/core/random.h"
#include "tests/layers/samples.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "tests/support/skip.h"

namespace fastnet::test {
namespace {

template <class T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// Writes NAME.onnx, three images in NAME.pixels, and what the CPU back end makes of them.
void write_case(const TempDir& dir, const std::string& name, const Network& network) {
  constexpr int kImages = 3;
  const Shape input = network.options().input;
  Random random(1);
  std::vector<float> weights = network.initial_weights(1);
  // Biases and batch norm's tensors start out as constants that would hide a mix-up.
  for (const ParamInfo& param : network.params().params()) {
    for (int64_t i = 0; i < param.size() && param.rows == 1; ++i) {
      weights[param.offset + i] += static_cast<float>(random.uniform() / 8);
    }
  }
  Normalization own{std::vector<float>(input.size()), std::vector<float>(input.channels, 0.02F)};
  for (float& mean : own.mean) mean = static_cast<float>(100 + random.below(50));
  const Normalization normalization = network.input_settings().normalization(input).value_or(own);

  HostBatch batch = random_batch(input, kImages, 1, 1);
  for (uint32_t i = 0; i < kImages; ++i) batch.samples[i] = {.id = i, .image = i};
  batch.pixels.resize(kImages * input.size());
  const Program program = network.program(Mode::test, kImages);
  Runner runner(cpu_targets().at(0), program, std::vector<double>(weights.begin(), weights.end()),
                {.normalization = normalization});
  dir.write(name + ".expected", bytes_of(runner.step(batch).outputs.at(0)));
  dir.write(name + ".pixels", bytes_of(batch.pixels));
  dir.write(name + ".onnx",
            onnx::export_network(network, weights,
                                 {.input = input, .frame = input, .normalization = normalization},
                                 {"a", "\"b\""}));
}

TEST_CASE("ONNX Runtime gives our outputs for every layer and shipped network", "[.slow][onnx]") {
  const TempDir dir;
  SKIP_UNLESS(Process(dir.path(), "python3 -c 'import onnx, onnxruntime'").wait().status == 0,
              "Python lacks onnx or onnxruntime");
  int count = 0;
  for (const auto& [type, keys] : kSections) {
    if (!type.starts_with("cost"))
      write_case(dir, type + std::to_string(++count), around(type, keys));
  }
  const NetworkOptions fashion{{1, 28, 28}, 10};
  const NetworkOptions imagenet{{3, 224, 224}, 1000};
  const std::map<std::string, NetworkOptions> configs{
      {"fashion", fashion},   {"fashion-resnet", fashion}, {"cifar10", {{3, 32, 32}, 10}},
      {"imagenet", imagenet}, {"resnet18", imagenet},      {"resnet50", imagenet}};
  for (const auto& [name, options] : configs) {
    write_case(dir, name,
               {read_network_source(source_dir() + "/configs/" + name + ".cfg"), options});
  }
  const Finished oracle =
      Process(dir.path(), "python3 '" + source_dir() + "/tests/layers/fixtures/run_onnx.py' .")
          .wait(600);
  INFO(oracle.out << oracle.err);
  CHECK(oracle.status == 0);
  CHECK_THAT(oracle.out, ContainsSubstring(std::to_string(count + configs.size()) + " models"));
}

void compare_with_torch(const std::string& device) {
  const TempDir dir;
  SKIP_UNLESS(
      Process(dir.path(), "python3 -c 'import torchvision, onnxruntime'").wait(300).status == 0,
      "Python lacks torchvision or onnxruntime");
  const Finished oracle =
      Process(dir.path(),
              "python3 -B '" + source_dir() + "/tests/oracles/compare_torch.py' --device " + device)
          .wait(3000);
  INFO(oracle.out << oracle.err);
  CHECK(oracle.status == 0);
}

TEST_CASE("layers and shipped networks match PyTorch on the CPU", "[.slow][torch]") {
  compare_with_torch("cpu");
}

TEST_CASE("layers and shipped networks match PyTorch on the GPU", "[.slow][gpu][torch]") {
  if (!gpu_targets().empty()) compare_with_torch("cuda");
}

TEST_CASE("timm's pretrained ResNet-18, imported, gives timm's probabilities", "[.slow][timm]") {
  const TempDir dir;
  SKIP_UNLESS(Process(dir.path(), "python3 -c 'import timm, onnxruntime'").wait(300).status == 0,
              "Python lacks timm or onnxruntime");
  const Finished oracle =
      Process(dir.path(), "python3 '" + source_dir() +
                              "/tests/layers/fixtures/compare_timm.py' resnet18.a1_in1k '" +
                              source_dir() + "/configs/resnet18.cfg'")
          .wait(600);
  INFO(oracle.out << oracle.err);
  CHECK(oracle.status == 0);
}

}  // namespace
}  // namespace fastnet::test
