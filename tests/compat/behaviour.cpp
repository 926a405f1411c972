// A program in the words of fastnet 0.1, which builds a training job from its parts:
//
//   released_uses NET.cfg DATA RUN
//
// RUN holds 6 steps of the same job, and the program fails unless it gets the same weights.

#include <fastnet/layer.h>
#include <fastnet/train/model.h>
#include <fastnet/train/session.h>
#include <fastnet/train/uplink.h>

#include <iostream>

using namespace fastnet;  // NOLINT(google-build-using-namespace): as the tutorial has it

// Names that users have taken, and that the headers must leave to them.
struct LayerNorm {};
struct Mul {};
struct Dropout {};
struct Evaluator {};
struct Trainer {};
struct Metrics {};
struct Client {};
struct Strategy {};
static_assert(std::is_class_v<LayerNorm> && std::is_class_v<Mul> && std::is_class_v<Dropout> &&
              std::is_class_v<Evaluator> && std::is_class_v<Trainer> && std::is_class_v<Metrics> &&
              std::is_class_v<Client> && std::is_class_v<Strategy>);

namespace {

void require(bool holds, const char* what) {
  if (!holds) throw Error(what);
}

void lead(Crew& crew, const TrainOptions& options, const std::string& run) {
  constexpr int kSteps = 6;
  Start start = start_afresh(options);
  const Plan& plan = start.plan;
  crew.cast(plan.first_worker());
  const CompileOptions compile = job_compile_options(plan, crew);
  Parameters parameters(plan, crew, compile.precision);
  restore(parameters, plan.network.params(), start);

  int64_t samples = 0;
  const auto count = [&samples](const StepResult& step) { samples += step.trailer.samples; };
  const std::unique_ptr<Loop> loop =
      make_loop({plan, crew, compile, parameters, {}, kSteps, count});
  while (loop->server().step() < kSteps) loop->advance();
  loop->settle();
  require(samples == kSteps * options.batch_size, "the steps have other samples");

  const checkpoint::Loaded loaded = checkpoint::load(run);
  const std::vector<float> saved = saved_weights(loaded, plan.network.params());
  require(std::equal(saved.begin(), saved.end(), parameters.optimizer().weights()),
          "the weights differ from those of `fastnet train`");

  const Model model(loaded, options.job.compute);
  const std::optional<Scores> scores = model.tester(plan.data.test).score([] { return true; });
  require(scores && scores->samples() == plan.data.test.size, "the test has other samples");
  std::cout << "the same weights after " << samples << " samples\n";
}

}  // namespace

int main(int argc, char** argv) {
  return run_main([&] {
    require(argc == 4, "usage: released_uses NET.cfg DATA RUN");
    TrainOptions options{.network = {.path = argv[1]}, .data = argv[2], .batch_size = 8};
    options.job.compute = {.device = "cpu", .deterministic = true};
    run_job(
        options.job, [&](Crew& crew) { lead(crew, options, argv[3]); },
        [&](Uplink& uplink) { follow(uplink, options); });
  });
}
