// Whole runs with augmentation, sizes of their own, a moving average and the initialisers.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "fastnet/checkpoint/checkpoint.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

constexpr const char* kAnySize = R"([DEFAULT]
channels=auto
optimizer=lamb
epsW=0.02
epsB=0.02
momW=0.9
momB=0.9
wc=0.01
[image]
type=data
dataIdx=0
mean=90
std=60
[whiten]
type=conv
inputs=image
filters=8
filterSize=2
initW=whiten
epsW=0
neuron=gelu
[conv]
type=conv
filters=12
filterSize=3
padding=1
initW=identity
[norm]
type=batchnorm
[se]
type=se
squeeze=4
[pool]
type=globalpool
[fc]
type=fc
outputs=3
[probs]
type=softmax
)";

constexpr const char* kWholeRecipe =
    " --crop resized --crop-area 0.5,1 --vflip --augment rand --jitter 0.2 --erase 0.5 --mixup 0.2 "
    "--cutmix 1 --ema 0.8 --train-size 4,5,8 --test-views 6 ";

std::string any_size(const Workspace& dir, const std::string& run,
                     const std::string& device = "cpu") {
  dir.write("any.cfg", kAnySize);
  return fmt::format(
      "fastnet train any.cfg --data data --batch-size 8 --device {} --threads 1 "
      "--checkpoint-dir {} ",
      device, run);
}

// Images whose three labels say which of their channels are bright.
void write_multilabel_data(const Workspace& dir) {
  std::string table = "file,red,green,blue\n";
  for (int i = 0; i < 43; ++i) {
    std::string image = "P6 7 6 255\n";
    for (int at = 0; at < 7 * 6 * 3; ++at) {
      image += static_cast<char>((i + at * at) % 50 + 150 * (i >> at % 3 & 1));
    }
    dir.write(fmt::format("labelled/{}.ppm", i), image);
    table += fmt::format("{}.ppm,{},{},{}\n", i, i & 1, i >> 1 & 1, i >> 2 & 1);
  }
  dir.write("labelled/labels.csv", table);
}

std::vector<float> saved(const std::string& path, const std::string& name) {
  const checkpoint::Checkpoint loaded = checkpoint::load(path).checkpoint;
  const checkpoint::NamedTensor* tensor = checkpoint::find_tensor(loaded.weights, name);
  if (tensor == nullptr) tensor = checkpoint::find_tensor(loaded.state, name);
  REQUIRE(tensor != nullptr);
  return tensor->values;
}

void check_eval_repeats_last_test(const Workspace& dir, const std::string& device = "cpu") {
  const Json scores = Json::parse(dir.succeed("fastnet eval run --json --device " + device).out);
  const double rounding = device == "cpu" ? 1e-4 : 1e-2;  // eval may choose other bf16 kernels
  CHECK(scores["loss"].get<double>() ==
        Approx(dir.metrics().back()["test_loss"].get<double>()).epsilon(rounding));
}

// Leaves the unbroken run in "whole", and the resumed one in "run".
void check_whole_recipe_resumes(const Workspace& dir, const std::string& device) {
  const std::string flags = std::string("--epochs 3 --deterministic") + kWholeRecipe;
  dir.succeed(any_size(dir, "whole", device) + flags);
  dir.succeed(any_size(dir, "run", device) + flags + "--stop-after 17");
  dir.succeed("fastnet train --resume run --threads 1 --device " + device);
  CHECK(dir.same_bits("whole", "run"));
}

TEST_CASE("a run with the whole recipe resumes bit for bit", "[recipes]") {
  const Workspace dir;
  check_whole_recipe_resumes(dir, "cpu");
  const Json best = Json::parse(dir.succeed("fastnet eval run/best --json --device cpu").out);
  double highest = 0;
  for (const Json& line : dir.metrics())
    highest = std::max(highest, line.value("test_accuracy", 0.0));
  CHECK(best["accuracy"].get<double>() == Approx(highest));
  CHECK(dir.metrics().back()["test_seconds"] > 0);
  check_eval_repeats_last_test(dir);

  dir.succeed(any_size(dir, "plain") + "--epochs 3 --deterministic --set randOps=0" + kWholeRecipe);
  CHECK_FALSE(dir.same_bits("whole", "plain"));
}

TEST_CASE("a run with the whole recipe resumes bit for bit on the GPU", "[gpu][recipes]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  check_whole_recipe_resumes(Workspace(), "cuda");
}

TEST_CASE("tests and checkpoints get the moving average, and training does not", "[recipes]") {
  const Workspace dir;
  dir.succeed(any_size(dir, "plain") + "--epochs 1 --stop-after 2 --save-every 1 --deterministic");
  dir.succeed(any_size(dir, "run") + "--epochs 1 --stop-after 2 --deterministic --ema 0.75");
  for (const std::string name : {"conv.weight", "norm.running_var"}) {
    const std::vector<float> first = saved(dir / "plain/step-000000001", name);
    const std::vector<float> second = saved(dir / "plain", name);
    CHECK(saved(dir / "run", "raw." + name) == second);
    const std::vector<float> average = saved(dir / "run", name);
    for (size_t i = 0; i < average.size(); ++i) {
      CHECK(average[i] == Approx(0.75 * first[i] + 0.25 * second[i]).margin(1e-6));
    }
  }
  const std::string resume = "fastnet train --device cpu --threads 1 --resume ";
  dir.succeed(resume + "run --ema 0");
  CHECK_THAT(dir.succeed(resume + "plain --ema 0.999").err, ContainsSubstring("tenth of the run"));
  CHECK(saved(dir / "plain", "raw.conv.weight") == saved(dir / "run", "conv.weight"));
}

void check_whole_recipe_on(int ranks, const std::string& layout, const std::string& device) {
  INFO(layout);
  const Workspace dir;
  dir.succeed(mpirun(ranks) + any_size(dir, "run", device) + layout +
              " --epochs 3 --deterministic" + kWholeRecipe);
  CHECK(dir.outcome()["samples"] == 3 * kTrainSamples);
  CHECK(saved(dir / "run", "conv.weight") != saved(dir / "run", "raw.conv.weight"));
  check_eval_repeats_last_test(dir, device);
}

TEST_CASE("every layout of ranks tests the average that it saves", "[recipes]") {
  check_whole_recipe_on(4, "--masters 2", "cpu");
  check_whole_recipe_on(3, "--masters per-node", "cpu");
  check_whole_recipe_on(2, "--mode sync --global-batch-size 7 --accumulate 2", "cpu");
}

TEST_CASE("two masters test the average that they save on the GPU", "[gpu][recipes]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  check_whole_recipe_on(3, "--masters 2", "cuda");
}

TEST_CASE("several labels are learnt from mixed images, and scored on several views", "[recipes]") {
  const Workspace dir;
  dir.write("any.cfg", kAnySize);
  write_multilabel_data(dir);
  dir.succeed(
      "fastnet train any.cfg --data labelled --target red,green,blue --holdout 0.3 --batch-size 8 "
      "--device cpu --threads 1 --checkpoint-dir run --epochs 10 --test-every 100 --save-every 100 "
      "--mixup 0.2 --cutmix 1 --ema 0.8 --test-views 6");
  CHECK(dir.metrics().back()["test_mean_average_precision"] > 0.95);
  check_eval_repeats_last_test(dir);
}

TEST_CASE("the shipped recipes start, and --set adds to a file's own", "[recipes]") {
  const Workspace dir;
  dir.write_data("data", 16, 10);
  const std::string configs = "'" + source_dir() + "'/configs/";
  dir.succeed(fmt::format(
      "fastnet train {0}cifar10-fast.cfg --config {0}cifar10-fast.yaml --data data --strict "
      "--input 3x32x32 --batch-size 2 --stop-after 1 --device cpu --checkpoint-dir cifar",
      configs));
  dir.succeed(fmt::format("{} --config {}resnet18-imagenette.yaml --stop-after 1 --set wc=0",
                          any_size(dir, "imagenette"), configs));
  dir.succeed(
      fmt::format("{} --config {}resnet50-imagenet.yaml --stop-after 1 --global-batch-size 2 "
                  "--set fc.outputs=10",
                  any_size(dir, "imagenet"), configs));
  for (const char* run : {"cifar", "imagenette", "imagenet"}) CHECK(dir.outcome(run)["steps"] == 1);
}

TEST_CASE("filters start as the identity, or as a whitening of the data", "[recipes]") {
  const Workspace dir;
  dir.succeed(any_size(dir, "run") + "--stop-after 0");
  const std::vector<float> identity = saved(dir / "run", "conv.weight");  // 12x8x3x3
  for (int i = 0; i < 8 * 72; ++i) CHECK(identity[i] == (i % 72 == i / 72 * 9 + 4 ? 1 : 0));
  CHECK(identity.back() != 0);

  // The data's noise has a deviation of 120 / sqrt(12), and is all that varies along a row.
  const std::vector<float> whitening = saved(dir / "run", "whiten.weight");  // 8x1x2x2
  const auto norm = [&](size_t filter) {
    const float* w = &whitening[4 * filter];
    return std::hypot(std::hypot(w[0], w[1]), std::hypot(w[2], w[3]));
  };
  CHECK(norm(3) == Approx(60 / (120 / std::sqrt(12))).epsilon(0.1));
  CHECK(norm(0) < norm(3) / 2);
  for (int i = 0; i < 16; ++i) CHECK(whitening[16 + i] == -whitening[i]);
}

TEST_CASE("a recipe that cannot work is refused with its cause", "[recipes]") {
  const Workspace dir;
  const auto [flags, cause] = GENERATE(table<std::string, std::string>({
      {"--augment auto", "--augment must be trivial, rand or none"},
      {"--crop-area 1,0.5", "--crop-area must be LOW,HIGH"},
      {"--erase 1.5", "--erase 1.5: it must be at most 1"},
      {"--train-size 6,4", "--train-size must be a side in pixels, or several that grow"},
      {"--train-size 5", "fc2.weight is 16x128 for an input of 1x6x6, but 16x72 for 1x5x5"},
      {"--resize 5", "resize is 5, but the input 1x6x6"},
      {"--set conv1.initW=whiten --set conv1.numFilter=19", "at most 18 filters"},
      {"--set fc2.initW=identity", "initW=identity is for conv layers"},
  }));
  CHECK_THAT(dir.refuse(train() + "--device cpu " + flags), ContainsSubstring(cause));
}

}  // namespace
}  // namespace fastnet::test
