#include "tests/cluster/tally.h"

#include <fmt/core.h>

#include "fastnet/checkpoint/checkpoint.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"

namespace fastnet::test {
namespace {

constexpr const char* kNetwork = R"([image]
type=data
dataIdx=0

[sample]
type=data
dataIdx=2

[tally]
type=trial.tally
inputs=sample
epsW=1
momW=0
wc=0

[cost]
type=cost.sum2
inputs=tally
coeff=0.5

# Something for a second master to hold.
[spare]
type=fc
inputs=image
outputs=4
initW=0.0001
epsW=0.0000001
epsB=0.0000001
momW=0
momB=0
wc=0

[spare_cost]
type=cost.sum2
inputs=spare
coeff=0.001
)";

std::string command() {
  return fmt::format(
      "train tally.cfg --plugin '{}/../lib/libtally.so' --data samples --checkpoint-dir run "
      "--device cpu --threads 1 --test-every 100000000 --report-every 600 ",
      bin_dir());
}

}  // namespace

TallyRun::TallyRun() {
  write("tally.cfg", kNetwork);
  write_data("samples", kSamples, kSamples);
}

std::string TallyRun::train(bool sync, const std::string& rule) {
  return command() + fmt::format("--epochs 10000000 --save-every 50 --rule {} --mode {}={} ", rule,
                                 sync ? "sync --global-batch-size" : "async --batch-size", kBatch);
}

int64_t TallyRun::saved_step() const { return checkpoint::load(*this / "run").checkpoint.step; }

void TallyRun::finish_and_check() const {
  const int64_t begun = checkpoint::load(*this / "run").checkpoint.progress.integer("next_batch");
  const int64_t epochs = begun / (kSamples / kBatch) + 1;
  succeed(fmt::format("fastnet {} --mode async --epochs {}", command(), epochs));
  CHECK(outcome()["status"] == "finished");
  const checkpoint::Tensors weights = checkpoint::load(*this / "run").checkpoint.weights;
  const bool had_rounds = outcome()["updates"] != outcome()["steps"];
  const std::vector<float>& counts =
      checkpoint::find_tensor(weights, had_rounds ? "tally.seen" : "tally.counts")->values;
  REQUIRE(counts.size() == kSamples);
  for (const float count : counts) REQUIRE(count * kBatch == Approx(epochs).epsilon(0).margin(0.1));
}

std::string on_hosts(int count) {
  return fmt::format("bash '{}/tests/cli/fixtures/hosts' {} 1gbit ", source_dir(), count);
}

bool can_simulate_hosts() { return Workspace().run(on_hosts(1) + "true").status == 0; }

}  // namespace fastnet::test
