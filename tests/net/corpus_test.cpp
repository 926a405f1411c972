// Other people's .cfg files, against what the trainers that they were written for made of them.

#include <fmt/core.h>

#include <map>
#include <sstream>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "fastnet/core/format.h"
#include "fastnet/net/network.h"
#include "fastnet/ref/executor.h"
#include "tests/support/backends.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"

namespace fastnet::test {
namespace {

using Record = std::map<std::string, std::string>;

constexpr int kBatchSize = 2;
constexpr int kSteps = 3;

std::vector<Record> read_tsv(const std::string& path) {
  std::istringstream lines(read_file(path, 1 << 20));
  std::vector<std::string> header;
  std::vector<Record> records;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream cells(line);
    std::vector<std::string> row;
    for (std::string cell; std::getline(cells, cell, '\t');) row.push_back(cell);
    if (header.empty()) {
      header = row;
      continue;
    }
    Record& record = records.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) record[header.at(i)] = row[i];
  }
  return records;
}

std::vector<Record> corpus() { return read_tsv(corpus_dir() + "/INDEX.tsv"); }

bool says(const Record& net, const std::string& words) {
  return net.at("notes").find(words) != std::string::npos;
}

Network load(const Record& net) {
  const std::string& params = net.at("params_file");
  return {read_network_source(corpus_dir() + "/" + net.at("file"),
                              params == "-" ? "" : corpus_dir() + "/" + params),
          {parse_shape(net.at("input")), std::stoi(net.at("classes"))}};
}

TEST_CASE("corpus nets have the shapes that their own trainers gave them") {
  SKIP_UNLESS(!corpus_dir().empty(), "there is no corpus");
  std::map<std::string, std::string> expected;
  for (Record& row : read_tsv(corpus_dir() + "/../expected-shapes.tsv")) {
    expected[row["file"]] += fmt::format("{} {}x{}x{} {}\n", row["layer"], row["channels"],
                                         row["height"], row["width"], row["parameters"]);
  }
  for (const Record& net : corpus()) {
    INFO(net.at("file"));
    if (says(net, "must be an error")) {
      CHECK_THROWS_AS(load(net), InputError);
      continue;
    }
    const Network network = load(net);
    std::string actual;
    for (const LayerFacts& layer : network.layers()) {
      if (layer.role != LayerFacts::Role::hidden) continue;
      actual += fmt::format("{} {} {}\n", layer.name, to_string(layer.shape), layer.parameters);
    }
    CHECK(actual == expected[net.at("file")]);
    expected.erase(net.at("file"));
    if (says(net, "(warning)")) CHECK(!network.warnings().empty());
    if (says(net, "training is an error")) CHECK_THROWS_AS(network.initial_weights(0), InputError);
  }
  CHECK(expected.empty());
}

// Steps down the gradient with a back end's own update.
class Trainee {
 public:
  Trainee(Backend& backend, const Program& program, const std::vector<float>& weights,
          const Normalization& normalization)
      : device_(backend.device()),
        program_(program),
        weights_(device_.allocate(program.params.bytes(DType::f32))),
        gradient_(device_.allocate(weights_.bytes())),
        velocity_(device_.allocate(weights_.bytes())),
        updater_(backend.make_updater(program.params, Precision::fp32)),
        executor_(backend.compile(program, {.deterministic = true,
                                            .normalization = normalization,
                                            .weights = weights_.data(),
                                            .gradient = gradient_.data()})) {
    device_.main_queue().copy(weights_.data(), weights.data(), weights_.bytes());
  }

  // Returns the loss before a step that should lower it by a five-hundredth.
  double step(const HostBatch& host) {
    const Buffer pixels = device_.allocate(host.pixels.size());
    device_.main_queue().copy(pixels.data(), host.pixels.data(), pixels.bytes());
    executor_->load({pixels.as<uint8_t>(), host.stored, host.samples, host.key});
    executor_->run(0);
    const StepReport report = executor_->collect();
    const double loss = program_.loss(report) / kBatchSize;
    const auto rate = static_cast<float>(loss / 500 / report.squared_norm);
    const std::vector<UpdateCoefficients> coefficients(program_.params.params().size(),
                                                       {.direct_step = -rate});
    updater_->apply({.coefficients = coefficients,
                     .gradient = gradient_.data(),
                     .known_squared_norm = report.squared_norm,
                     .weights = weights_.as<float>(),
                     .velocity = velocity_.as<float>()},
                    program_.params.whole(), device_.main_queue());
    device_.main_queue().synchronize();
    return loss;
  }

 private:
  Device& device_;
  const Program& program_;
  Buffer weights_;
  Buffer gradient_;
  Buffer velocity_;
  std::unique_ptr<Updater> updater_;
  std::unique_ptr<Executor> executor_;
};

bool is_big(const Network& network) { return network.options().input.height > 32; }

// The CPU is compared with the reference where that is quick enough, and a GPU with the CPU.
void train_on(const Network& network, Backend* gpu) {
  const Shape input = network.options().input;
  const Program program = network.program(Mode::train, kBatchSize);
  const std::vector<float> weights = network.initial_weights(1);
  const HostBatch batch =
      random_batch(input, kBatchSize, std::max(1, network.options().classes), 1);
  const Normalization centred{.mean = std::vector<float>(input.size(), 128)};
  const auto losses_on = [&](Backend& backend) {
    Trainee trainee(backend, program, weights, centred);
    std::vector<double> losses(kSteps);
    for (double& loss : losses) loss = trainee.step(batch);
    return losses;
  };

  const std::vector<double> on_cpu = losses_on(*cpu_targets().at(0).backend);
  CHECK(on_cpu.back() < on_cpu.front());
  if (gpu != nullptr) {
    const std::vector<double> on_gpu = losses_on(*gpu);
    for (int i = 0; i < kSteps; ++i) CHECK(on_gpu[i] == Approx(on_cpu[i]).epsilon(1e-4));
  } else if (!is_big(network)) {
    const std::vector<double> exact(weights.begin(), weights.end());
    CHECK(on_cpu[0] == Approx(ref::run(program, exact, batch.view(), centred).loss).epsilon(1e-4));
  }
}

void train_corpus(bool big, bool on_gpu) {
  SKIP_UNLESS(!corpus_dir().empty(), "there is no corpus");
  const std::vector<Target> gpus = on_gpu ? gpu_targets() : std::vector<Target>{};
  if (on_gpu && gpus.empty()) return;
  for (const Record& net : corpus()) {
    if (says(net, "an error") || says(net, "cannot train")) continue;
    const Network network = load(net);
    if (is_big(network) != big) continue;
    INFO(net.at("file"));
    CHECK_NOTHROW(train_on(network, on_gpu ? gpus[0].backend : nullptr));
  }
}

TEST_CASE("small corpus nets train on the CPU", "[corpus]") { train_corpus(false, false); }
TEST_CASE("big corpus nets train on the CPU", "[.slow]") { train_corpus(true, false); }
TEST_CASE("small corpus nets train alike on the GPU", "[gpu][corpus]") {
  train_corpus(false, true);
}
TEST_CASE("big corpus nets train alike on the GPU", "[.slow][big_corpus]") {
  train_corpus(true, true);
}

}  // namespace
}  // namespace fastnet::test
