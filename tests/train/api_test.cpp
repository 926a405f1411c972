// The public headers, as a program of a user's own sees them.

#include <numeric>

#include "fastnet/data/data_set.h"
#include "fastnet/model.h"
#include "fastnet/train.h"
#include "tests/support/catch.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

TrainOptions options_in(const Workspace& dir) {
  TrainOptions options{.network = {.path = dir.path() + "/net.cfg"},
                       .checkpoint_dir = dir.path() + "/run",
                       .data = dir.path() + "/data",
                       .epochs = 2,
                       .batch_size = 8};
  options.job.compute.device = "cpu";
  return options;
}

TEST_CASE("the report callback sees every report, and can stop the run") {
  const Workspace dir;
  TrainOptions options = options_in(dir);
  options.report_every = 2;
  std::vector<int64_t> steps;
  options.on_report = [&steps](const checkpoint::Record& report) {
    steps.push_back(report.integer("step"));
    return steps.size() < 3;
  };
  const Outcome stopped = train(options).value();
  CHECK(steps == std::vector<int64_t>{2, 4, 6});
  CHECK(stopped.status == "stopped");
  CHECK(dir.has("run/step-000000006"));

  options.on_report = nullptr;
  CHECK(train(options).value().status == "finished");
}

TEST_CASE("a model predicts on images in memory what the run's test saw") {
  const Workspace dir;
  const Outcome outcome = train(options_in(dir)).value();
  const data::Split test = data::open_data(dir.path() + "/data").test;
  std::vector<data::Image> scratch(test.size);
  std::vector<data::ImageView> images;
  for (uint32_t i = 0; i < test.size; ++i) images.push_back(test.images->read(i, {}, scratch[i]));

  inference::Model model(dir.path() + "/run", {.device = "cpu", .batch_size = 4});
  const inference::Model::Rows rows = model.predict(images);
  REQUIRE(rows.size() == test.size);
  double right = 0;
  for (uint32_t i = 0; i < test.size; ++i) {
    REQUIRE(rows[i].size() == model.classes().size());
    CHECK(std::accumulate(rows[i].begin(), rows[i].end(), 0.0) == Approx(1));
    right += std::ranges::max_element(rows[i]) - rows[i].begin() == test.label(i) ? 1 : 0;
  }
  CHECK(right / test.size == Approx(outcome.test_accuracy.value()));

  // Again and again, in batches of other sizes.
  for (const size_t first : {0, 5, 9}) {
    const inference::Model::Rows some = model.predict(std::span(images).subspan(first, first + 1));
    CHECK_THAT(some.back(), Catch::Matchers::Approx(rows[2 * first]).margin(1e-6));
  }
  CHECK(model.predict(std::span(images).first(0)).empty());
  CHECK(model.features(images).size() == test.size);
  CHECK_THROWS_WITH(model.features(images, "nope"), ContainsSubstring("no layer \"nope\""));
  images[1].pixels = nullptr;
  CHECK_THROWS_WITH(model.predict(images), ContainsSubstring("image 1: its pixels are null"));
}

}  // namespace
}  // namespace fastnet::test
