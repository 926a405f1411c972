// A seeded simulator of rounds, with the real server, optimizers and shards. Workers train a small
// regression, and report in any order, stall and die.

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "fastnet/core/random.h"
#include "fastnet/cpu/backend.h"
#include "fastnet/dist/round_timer.h"
#include "fastnet/dist/server.h"
#include "fastnet/dist/shard.h"
#include "fastnet/optim/optimizer.h"
#include "tests/support/catch.h"

namespace fastnet::dist {
namespace {

using State = Server::State;
using Floats = std::vector<float>;

constexpr int64_t kSteps = 60;

ParamLayout layout() {
  const auto learning = [](Method method) {
    return Learning{.rate = {Schedule::Kind::linear, 0.05, 10}, .momentum = 0.9F, .method = method};
  };
  return ParamLayout({{.name = "hidden",
                       .rows = 4,
                       .row = {6},
                       .learning = learning({.kind = Method::Kind::muon, .ns_steps = 3})},
                      {.name = "head",
                       .rows = 2,
                       .row = {4},
                       .learning = learning({Method::Kind::adamw, 0.99F, 1e-8F})},
                      {.name = "bias", .row = {5}, .learning = learning({Method::Kind::nesterov})},
                      {.name = "mean", .row = {3}, .is_state = true, .merge_rate = 0.1F}});
}

// Each batch pulls the weights to a noisy 1, and observes a noisy 1 for the state.
Floats gradient_of(const ParamLayout& params, const Floats& weights, int64_t batch) {
  Random random(batch);
  Floats gradient(params.size());
  for (const ParamInfo& param : params.params()) {
    for (int64_t i = param.offset; i < param.offset + param.size(); ++i) {
      const auto target = static_cast<float>(1 + 0.1 * random.normal());
      gradient[i] = param.is_state ? target : weights[i] - target;
    }
  }
  return gradient;
}

// What a checkpoint holds.
struct Saved {
  Ledger ledger;
  optim::History history;
  std::vector<Floats> parts;
};

// Rank 0's loop, without ranks.
class Masters {
 public:
  Masters(const optim::Policy& policy, int workers, int count, const Saved& saved)
      : shards_(make_shards(params_, count)) {
    for (const Shard& shard : shards_) {
      optim::Optimizer& optimizer = optimizers_.emplace_back(
          *backend_, shard.params, Precision::fp32, policy, workers, kSteps, &params_);
      optimizer.history() = saved.history;
      for (size_t p = 0; p < saved.parts.size(); ++p) {
        const optim::Part part = optimizer.parts()[p];
        shard.extract(saved.parts[p], {part.data, static_cast<size_t>(part.size)});
      }
    }
  }

  const ParamLayout& params() const { return params_; }

  Floats forecast() {
    Floats whole(params_.size());
    for (size_t k = 0; k < shards_.size(); ++k) {
      Floats own(shards_[k].params.size());
      optimizers_[k].publish_forecast(own.data(), queue());
      shards_[k].insert(own, whole);
    }
    return whole;
  }

  void accumulate(const Floats& gradient) {
    for (size_t k = 0; k < shards_.size(); ++k) {
      Floats own(shards_[k].params.size());
      shards_[k].extract(gradient, own);
      optimizers_[k].accumulate(own.data(), 8, {1, 8}, queue());
    }
  }

  void end_round(int64_t step) {
    for (optim::Optimizer& optimizer : optimizers_) optimizer.end_round(0, step, 0, queue());
  }

  Saved save(const Ledger& ledger) {
    Saved saved{ledger, optimizers_[0].history()};
    for (size_t p = 0; p < optimizers_[0].parts().size(); ++p) {
      Floats& whole = saved.parts.emplace_back(params_.size());
      for (size_t k = 0; k < shards_.size(); ++k) {
        const optim::Part part = optimizers_[k].parts()[p];
        shards_[k].insert({part.data, static_cast<size_t>(part.size)}, whole);
      }
    }
    return saved;
  }

 private:
  Queue& queue() { return backend_->device().main_queue(); }

  ParamLayout params_ = layout();
  std::unique_ptr<Backend> backend_ = cpu::make_backend(1);
  std::vector<Shard> shards_;
  std::vector<optim::Optimizer> optimizers_;
};

struct Launch {
  int workers = 4;
  int masters = 1;
  double quorum = 0;
  int64_t last_step = kSteps;
};

// With `faults`, workers report in any order, stall and die. Without, the lowest batch is next.
Saved run(const Launch& launch, const Saved& start, std::vector<int>& applied, Random* faults) {
  const optim::Policy policy =
      optim::choose_policy({.rule = "rounds", .quorum = launch.quorum}, launch.workers);
  Masters masters(policy, launch.workers, launch.masters, start);
  Server server({.workers = launch.workers,
                 .last_step = launch.last_step,
                 .lookahead = faults != nullptr ? 2 : 0,
                 .steps_per_update = policy.steps_per_update(launch.workers),
                 .steps_in_round = start.history.round.steps,
                 .planned_steps = kSteps,
                 .quorum = policy.quorum,
                 .awaits_stale = policy.grace == 0},
                start.ledger);
  std::map<int, std::pair<int64_t, Floats>> computing;  // by worker: its batch and gradient
  Floats arrived;
  const auto perform = [&](const Actions& actions) {
    for (const Action& action : actions) {
      if (const auto* apply = std::get_if<Apply>(&action)) {
        ++applied.at(apply->batch);
        masters.accumulate(arrived);
        if (apply->ends_round) masters.end_round(server.step());
      } else if (const auto* next = std::get_if<Assignment>(&action)) {
        REQUIRE(!computing.contains(next->worker));
        computing[next->worker] = {next->batch,
                                   gradient_of(masters.params(), masters.forecast(), next->batch)};
      }
    }
  };
  const auto one_in = [faults](int n) { return faults != nullptr && faults->below(n) == 0; };

  for (int worker = 0; worker < launch.workers; ++worker) perform(server.on_ready(worker));
  while (server.step() < launch.last_step && server.count(State::dead) < launch.workers) {
    if (server.round_stalled() || (server.only_stragglers_left() && one_in(4))) {
      masters.end_round(server.step());
      perform(server.on_round_ended());
      continue;
    }
    REQUIRE(!computing.empty());
    auto next =
        std::ranges::min_element(computing, {}, [](const auto& each) { return each.second.first; });
    if (faults != nullptr)
      next = std::next(computing.begin(), static_cast<int>(faults->below(computing.size())));
    const int worker = next->first;
    if (one_in(30)) {
      perform(server.on_silence(worker));
      continue;
    }
    arrived = std::move(computing.extract(next).mapped().second);
    perform(one_in(60) ? server.on_death(worker) : server.on_gradient(worker));
  }
  return masters.save(server.ledger());
}

TEST_CASE("rounds apply every batch once, through delays, deaths and resumes") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    INFO("seed " << seed);
    Random random(seed);
    const auto draw = [&random](int64_t bound) { return static_cast<int>(random.below(bound)); };
    const double quorum = draw(3) / 2.0;
    std::vector<int> applied(kSteps);
    Saved saved;
    while (saved.ledger.step() < kSteps) {
      saved = run({2 + draw(5), 1 + draw(3), quorum, draw(2) == 0 ? kSteps : draw(kSteps)}, saved,
                  applied, &random);
    }
    REQUIRE(applied == std::vector<int>(kSteps, 1));
    REQUIRE(saved.history.round.steps == 0);
    REQUIRE(saved.parts[0][layout().params().back().offset] == Approx(1).margin(0.2));
  }
}

TEST_CASE("a save in mid-round resumes bit for bit, on any number of masters") {
  std::vector<int> applied(kSteps);
  const Saved unbroken = run({.quorum = 1}, {}, applied, nullptr);
  CHECK(kSteps - unbroken.history.merged_steps == kSteps / 4);
  for (const int64_t stop : {1, 22, 35, 59}) {
    const Saved saved = run({.masters = 2, .quorum = 1, .last_step = stop}, {}, applied, nullptr);
    CHECK(saved.history.round.steps == stop % 4);
    // Only as many batches go out as the round lacks, or the others would be stale.
    Saved resumed = run({.masters = 3, .quorum = 1, .last_step = round_up<int64_t>(stop, 4)}, saved,
                        applied, nullptr);
    resumed = run({.quorum = 1}, resumed, applied, nullptr);
    CHECK((resumed.parts == unbroken.parts));
  }
}

TEST_CASE("the optimizer's buffers do not grow with the workers under rounds") {
  const auto buffers = [](int workers) {
    const optim::Policy policy =
        optim::choose_policy({}, workers, {.only_sgd = false, .muon = true});
    return Masters(policy, workers, 1, {}).save({}).parts.size();
  };
  CHECK(buffers(2) == buffers(256));
}

Server ready_server(const ServerOptions& options) {
  Server server(options, {});
  for (int worker = 0; worker < options.workers; ++worker) server.on_ready(worker);
  return server;
}

TEST_CASE("without a quorum nobody waits, and staleness counts updates") {
  Server server = ready_server({.workers = 2, .last_step = 20, .steps_per_update = 2});
  for (int i = 0; i < 6; ++i) {
    const Actions actions = server.on_gradient(0);
    CHECK(std::get<Apply>(actions.at(0)).ends_round == (i % 2 == 1));
    CHECK(std::get<Assignment>(actions.at(1)).worker == 0);
  }
  CHECK(std::get<Apply>(server.on_gradient(1).at(0)).staleness == 3);
}

TEST_CASE("a quorum waits for the update, and a late gradient joins the next round") {
  Server server =
      ready_server({.workers = 4, .last_step = 99, .steps_per_update = 3, .quorum = 0.75});
  CHECK(server.on_gradient(0).size() == 1);
  CHECK(server.on_gradient(1).size() == 1);
  CHECK(server.on_gradient(2).size() == 1 + 3);
  const Apply late = std::get<Apply>(server.on_gradient(3).at(0));
  CHECK((late.staleness == 1 && !late.ends_round && server.state(3) == State::waiting));
}

TEST_CASE("a straggler costs one deadline, and is not awaited again") {
  Server server = ready_server(
      {.workers = 2, .last_step = 99, .steps_per_update = 2, .quorum = 1, .awaits_stale = false});
  server.on_gradient(0);
  CHECK(server.only_stragglers_left());
  server.on_round_ended();
  CHECK(std::get<Apply>(server.on_gradient(0).at(0)).ends_round);

  RoundTimer timer(0.5);
  timer.start(10);
  for (int i = 0; i < 3; ++i) timer.note_arrival(12);
  CHECK(!timer.overdue(12.9));
  CHECK(timer.overdue(13.1));
}

TEST_CASE("workers that accumulate get their batches together, and share out the last ones") {
  Server server = ready_server({.workers = 2,
                                .last_step = 8,
                                .lookahead = 3,
                                .batches_per_gradient = 3,
                                .steps_per_update = 3});
  std::vector<int64_t> sizes;
  for (const int worker : {0, 1, 0})
    sizes.push_back(std::get<Apply>(server.on_gradient(worker).at(0)).batches);
  CHECK(sizes == std::vector<int64_t>{3, 3, 2});
  CHECK(server.ledger() == Ledger{8, {}});
}

}  // namespace
}  // namespace fastnet::dist
