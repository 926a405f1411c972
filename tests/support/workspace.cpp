#include "tests/support/workspace.h"

#include <fmt/core.h>

#include <filesystem>
#include <sstream>
#include <stdexcept>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/core/random.h"
#include "fastnet/cuda/backend.h"
#include "tests/support/skip.h"

namespace fastnet::test {
namespace {

constexpr int kSide = 6;

constexpr const char* kNetwork = R"([DEFAULT]
epsW=linear[base=0.002;tgtFactor=10]
epsB=0.002
momW=0.9
momB=0.9
wc=0.001

[conv1]
type=conv
numFilter=8
filterSize=3
initW=0.01

[relu1]
type=neuron
neuron=relu

[fc2]
type=fc
outputSize=16
initW=0.05
dropRate=0.25

[fc3]
type=fc
outputSize=3
initW=0.1

[softmax]
type=softmax
)";

std::string big_endian(std::initializer_list<uint32_t> numbers) {
  std::string bytes;
  for (const uint32_t number : numbers) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
  }
  return bytes;
}

void write_split(const TempDir& dir, const std::string& stem, uint32_t samples, int classes) {
  Random random(samples);
  std::string images = big_endian({0x803, samples, kSide, kSide});
  std::string labels = big_endian({0x801, samples});
  for (uint32_t i = 0; i < samples; ++i) {
    const auto label = static_cast<int>(i % classes);
    labels += static_cast<char>(label);
    for (int pixel = 0; pixel < kSide * kSide; ++pixel) {
      const bool bright = pixel / kSide * classes / kSide == label;
      images += static_cast<char>(random.below(120) + (bright ? 100 : 0));
    }
  }
  dir.write(stem + "-images-idx3-ubyte", images);
  dir.write(stem + "-labels-idx1-ubyte", labels);
}

Finished expect_status(Finished finished, int status, const std::string& command) {
  if (finished.status == status) return finished;
  throw std::runtime_error(fmt::format("`{}` gave status {}, not {}, and logged:\n{}", command,
                                       finished.status, status, finished.err));
}

}  // namespace

std::string train_into(const std::string& run) {
  return "fastnet train net.cfg --data data --batch-size 8 --threads 1 --checkpoint-dir " + run +
         " ";
}

std::string mpirun(int ranks, const std::string& flags) {
  return fmt::format("mpirun --oversubscribe --bind-to none {} -n {} ", flags, ranks);
}

bool has_gpu() { return !find_gpus_for_test().gpus.empty(); }

bool has_ulfm() {
  static const bool found = [] {
    const Finished doctor =
        Workspace().run(mpirun(1, "--with-ft ulfm") + "fastnet doctor --device cpu --json");
    return doctor.status == 0 && Json::parse(doctor.out)["fault_tolerant"] == true;
  }();
  return found;
}

Workspace::Workspace() {
  write("net.cfg", kNetwork);
  write_data("data", kTrainSamples);
}

void Workspace::write_data(const std::string& folder, int samples, int classes) const {
  write_split(*this, folder + "/train", samples, classes);
  write_split(*this, folder + "/t10k", kTestSamples, classes);
}

void Workspace::edit(const std::string& name, const std::string& from,
                     const std::string& to) const {
  std::string text = read(name);
  write(name, text.replace(text.find(from), from.size(), to));
}

bool Workspace::has(const std::string& name) const { return std::filesystem::exists(*this / name); }

Finished Workspace::succeed(const std::string& command) const {
  return expect_status(run(command), 0, command);
}

std::string Workspace::refuse(const std::string& command) const {
  return expect_status(run(command), 2, command).err;
}

Json Workspace::outcome(const std::string& run) const {
  return Json::parse(read(run + "/outcome.json"));
}

std::vector<Json> Workspace::metrics(const std::string& run) const {
  std::vector<Json> reports;
  std::istringstream lines(read(run + "/metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) reports.push_back(Json::parse(line));
  return reports;
}

bool Workspace::same_bits(const std::string& one, const std::string& other) const {
  const auto same = [&](const std::string& file) { return read(one + file) == read(other + file); };
  return same("/latest/weights.safetensors") && same("/latest/state.safetensors");
}

void Workspace::wait_for_progress() const {
  const auto size = [this] {
    return has("run/metrics.jsonl") ? std::filesystem::file_size(*this / "run/metrics.jsonl") : 0;
  };
  wait_until([&, before = size()] { return size() > before; }, "a new line of metrics");
}

void Workspace::finish_and_count() const {
  const int64_t assigned =
      checkpoint::load(*this / "run").checkpoint.progress.integer("next_batch");
  const int64_t epochs = assigned / kStepsPerEpoch + 1;
  succeed(fmt::format("fastnet train --resume run --device cpu --threads 1 --epochs {}", epochs));
  const Json result = outcome();
  if (result["status"] == "finished" && result["steps"] == epochs * kStepsPerEpoch &&
      result["samples"] == epochs * kTrainSamples) {
    return;
  }
  throw std::runtime_error(fmt::format("{} epochs ended with {}", epochs, result.dump()));
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace fastnet::test
