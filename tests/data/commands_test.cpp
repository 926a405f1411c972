// pack, predict and the original command line, through the real program.

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/data/formats/numpy_array.h"
#include "fastnet/train/progress.h"
#include "tests/data/samples.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

const std::string kOnCpu = " --device cpu --threads 1 --deterministic ";

TEST_CASE("a packed file trains as its source does, streamed or not, across a stop") {
  const Workspace here;
  const std::string train =
      "fastnet train net.cfg --epochs 2 --batch-size 8 --crop random --mirror" + kOnCpu;
  here.succeed(train + "--data data --checkpoint-dir source");
  CHECK_THAT(here.succeed("fastnet pack data packed").out,
             ContainsSubstring("101 training and 37 test images of 1x6x6 in 3 classes"));
  here.succeed(train + "--data packed --checkpoint-dir run --resident-mb 0 --stop-after 7");
  here.succeed(train + "--data packed --checkpoint-dir run --resident-mb 0");
  CHECK(here.same_bits("source", "run"));
}

TEST_CASE("workers skip a damaged image, and predict agrees with eval") {
  const Workspace here;
  const PictureSet set = tiny_set({3, 8, 8});
  write_class_folders(here, set);
  here.write("photos/train/b/broken.jpg", "");
  here.succeed("cp -r train val photos");
  const Finished trained = here.succeed(mpirun(3) +
                                        "fastnet train net.cfg --data photos --checkpoint-dir run "
                                        "--epochs 3 --batch-size 1 --resident-mb 0" +
                                        kOnCpu);
  CHECK(occurrences(trained.err, "train/b/broken.jpg: is empty; skipped") == 1);
  CHECK(here.outcome()["images_skipped"] == 1);
  CHECK(here.outcome()["samples"] == 3 * 12);

  const Json rows = Json::parse(
      here.succeed("fastnet predict run val/*/*.png --json" + kOnCpu).out)["predictions"];
  REQUIRE(rows.size() == 6);
  CHECK(rows[5]["file"] == "val/c/005.png");
  double loss = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::vector<double> row = rows[i]["probabilities"];
    CHECK(std::reduce(row.begin(), row.end()) == Approx(1));
    CHECK(rows[i]["class"] ==
          std::string(1, static_cast<char>('a' + (std::ranges::max_element(row) - row.begin()))));
    loss -= std::log(row[set.test.labels[i]]) / 6;
  }
  CHECK(Json::parse(here.succeed("fastnet eval run --json" + kOnCpu).out)["loss"] ==
        Approx(loss).epsilon(1e-4));
  CHECK_THAT(here.refuse("fastnet predict run val/a/000.png net.cfg" + kOnCpu),
             ContainsSubstring("net.cfg: is neither a JPEG nor a PNG"));
}

TEST_CASE("--multiview scores the mean probabilities of ten crops") {
  const Workspace here;
  const PictureSet set = tiny_set({1, 8, 8}, 12, 1);
  write_idx(here, set);
  here.succeed(
      "fastnet train net.cfg --data . --checkpoint-dir run --input 1x6x6 --crop random --multiview "
      "--epochs 1" +
      kOnCpu);
  const std::vector<std::pair<int, int>> corners{{0, 0}, {0, 2}, {2, 0}, {2, 2}, {1, 1}};
  for (int view = 0; view < 10; ++view) {
    const auto [top, left] = corners[view / 2];
    std::string crop;
    for (int i = 0; i < 36; ++i)
      crop += set.test.images[0][8 * (top + i / 6) + left + (view % 2 == 0 ? i % 6 : 5 - i % 6)];
    here.write(fmt::format("{}.png", view), png_file(crop, {1, 6, 6}));
  }
  const Json predicted = Json::parse(here.succeed("fastnet predict run ?.png --json" + kOnCpu).out);
  double mean = 0;
  for (const Json& row : predicted["predictions"])
    mean += row["probabilities"][0].get<double>() / 10;
  CHECK(here.metrics().back()["test_loss"] == Approx(-std::log(mean)).epsilon(1e-4));
  const double centre = predicted["predictions"][8]["probabilities"][0];
  CHECK(Json::parse(here.succeed("fastnet eval run --no-multiview --json" + kOnCpu).out)["loss"] ==
        Approx(-std::log(centre)).epsilon(1e-4));
}

TEST_CASE("the original command line trains, and writes features") {
  const Workspace here;
  const PictureSet set = tiny_set({3, 32, 32});
  write_cuda_convnet(here, set, std::vector<float>(3072, 128));
  const std::string original =
      "fastnet train --param_file=net.cfg --data_dir . --data_provider cifar10 --train_range 1-2 "
      "--test_range '[3]' --checkpoint_dir runs --save_freq 2 --test_freq 2 --batch_size 4 "
      "--frag_epoch 1" +
      kOnCpu;
  const std::string minibatch = original + "--learning_rate 0.1 --trainer minibatch ";
  here.succeed(minibatch + "--test_id 1 --num_batch 5 --output_dir out --factor 0 --adjust_freq 4");
  CHECK(here.outcome("runs/1")["steps"] == 5);
  const checkpoint::Checkpoint saved = checkpoint::load(here / "runs/1").checkpoint;
  CHECK(saved.test_accuracy);
  CHECK(saved.settings.integer("epochs") == 30);
  CHECK(saved.settings.real("rate-scale") == 0.1);

  // With no rate left, the fifth step is the fourth's momentum alone.
  const auto bias = [&](const char* step) {
    return checkpoint::find_tensor(checkpoint::load(here / "runs/1/" + step).checkpoint.weights,
                                   "fc3.bias")
        ->values[0];
  };
  const float velocity =
      checkpoint::find_tensor(checkpoint::load(here / "runs/1/step-000000004").checkpoint.state,
                              "velocity.fc3.bias")
          ->values[0];
  CHECK(std::abs(bias("step-000000005") - bias("step-000000004")) ==
        Approx(0.9 * std::abs(velocity)).epsilon(1e-3));

  // The last layer, applied to the features, gives the loss that was logged.
  const std::string file = here.read("out/test_features.npy");
  const data::NumpyArray features = data::parse_npy(file, "features");
  REQUIRE(features.dims() == std::vector<int64_t>{6, 16});
  const std::vector<float>& weights = checkpoint::find_tensor(saved.weights, "fc3.weight")->values;
  double loss = 0;
  for (int i = 0; i < 6; ++i) {
    std::vector<float> logits = checkpoint::find_tensor(saved.weights, "fc3.bias")->values;
    for (int w = 0; w < 48; ++w)
      logits[w / 16] += weights[w] * static_cast<float>(features[16 * i + w % 16]);
    loss += (std::log(std::exp(logits[0]) + std::exp(logits[1]) + std::exp(logits[2])) -
             logits[set.test.labels[i]]) /
            6;
  }
  CHECK(here.metrics("runs/1").back()["test_loss"] == Approx(loss).epsilon(1e-3));
  const std::string labels = here.read("out/train_labels.npy");
  CHECK(data::parse_npy(labels, "labels")[11] == 2);

  CHECK_THAT(here.refuse(original + "--test_id 2 --trainer catewise"),
             ContainsSubstring("--init-from"));
  CHECK_THAT(here.refuse(original + "--test_id 2 --learning_rate '[1, 0.1]'"),
             ContainsSubstring("--init-from"));
  CHECK_THAT(here.refuse(original + "--test_id 2 --batch-size 4"),
             ContainsSubstring("give only one"));
  CHECK_THAT(here.refuse(original), ContainsSubstring("--test_id"));
}

TEST_CASE("autostop compares means of the five tests before the newest, across a resume") {
  training::Progress progress;
  for (const double accuracy : {0.5, 0.1, 0.9, 0.9, 0.9, 0.5, 0.05})
    CHECK_FALSE(progress.accuracy_falls(accuracy));
  CHECK(training::Progress::from(progress.record(), 0, "manifest").accuracy_falls(1));

  // On labels that are noise, the accuracy wanders.
  const Workspace here;
  write_idx(here, tiny_set({1, 6, 6}, 60, 60));
  here.succeed(
      "fastnet train net.cfg --data . --checkpoint-dir run --trainer autostop --epochs 50 "
      "--batch-size 8 --test-every 1" +
      kOnCpu);
  CHECK_THAT(here.outcome()["reason"].get<std::string>(), ContainsSubstring("--autostop"));
  const std::vector<Json> tests = here.metrics();
  CHECK(tests.at(tests.size() - 2)["test_accuracy"] < tests.at(tests.size() - 7)["test_accuracy"]);
}

TEST_CASE("NumPy, Pillow, PyYAML and safetensors agree with our files", "[.slow]") {
  const Workspace here;
  const std::string script = "python3 -B '" + source_dir() + "/tests/oracles/check_files.py'";
  CHECK(here.succeed(script).out == "all agree\n");
}

}  // namespace
}  // namespace fastnet::test
