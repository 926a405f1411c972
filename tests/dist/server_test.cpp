#include "fastnet/dist/server.h"

#include <algorithm>
#include <utility>

#include "fastnet/core/random.h"
#include "tests/support/catch.h"

namespace fastnet::dist {
namespace {

using State = Server::State;

// Plays the workers of one launch: they answer in any order, stall, come back and die.
class Simulator {
 public:
  Simulator(const ServerOptions& options, const Ledger& ledger, std::vector<int>& applied,
            Random& random)
      : options_(options), server_(options, ledger), applied_(applied), random_(random) {
    for (int worker = 0; worker < options.workers; ++worker) {
      // Some are ten times slower than others.
      workers_.push_back({.speed = random.below(4) == 0 ? 0.1 : 1.0});
    }
  }

  // Until the last step, a crash of the master, or the loss of every worker.
  Ledger run() {
    constexpr int kMostEvents = 1'000'000;
    for (int events = 0; server_.step() < options_.last_step; ++events) {
      REQUIRE(events < kMostEvents);
      if (server_.count(State::dead) == options_.workers || random_.below(2000) == 0) break;
      for (const Action& action : next_event(static_cast<int>(random_.below(options_.workers)))) {
        std::visit([this](const auto& each) { check(each); }, action);
      }
    }
    return server_.ledger();
  }

 private:
  struct Worker {
    double speed = 1;
    bool ready = false;
    std::optional<int64_t> computing;
    int64_t saw_step = 0;
    int64_t sent = -1;
  };

  Actions next_event(int index) {
    Worker& worker = workers_[index];
    const State state = server_.state(index);
    if (state == State::dead) return {};
    if (random_.below(1000) == 0) return server_.on_death(index);
    if (state != State::idle && random_.below(100) == 0) return server_.on_silence(index);
    if (random_.uniform() > worker.speed) return {};
    if (!std::exchange(worker.ready, true)) return server_.on_ready(index);
    if (!worker.computing) return {};
    worker.sent = *std::exchange(worker.computing, std::nullopt);
    return server_.on_gradient(index);
  }

  void check(const Apply& apply) {
    const Worker& worker = workers_[apply.worker];
    const int64_t cap = options_.max_staleness < 0 ? apply.step : options_.max_staleness;
    REQUIRE((apply.batch == worker.sent && apply.step == server_.step() - 1 &&
             apply.staleness == apply.step - worker.saw_step && apply.staleness <= cap));
    ++applied_.at(apply.batch);
  }
  void check(const Discard& /*discard*/) {}
  void check(const Assignment& assignment) {
    Worker& worker = workers_[assignment.worker];
    REQUIRE((worker.ready && !worker.computing && applied_.at(assignment.batch) == 0 &&
             server_.state(assignment.worker) == State::busy &&
             server_.count(State::starting) == 0));
    worker.computing = assignment.batch;
    worker.saw_step = server_.step();
  }

  ServerOptions options_;
  Server server_;
  std::vector<int>& applied_;
  Random& random_;
  std::vector<Worker> workers_;
};

std::vector<int64_t> assigned(const Actions& actions) {
  std::vector<int64_t> batches;
  for (const Action& action : actions) {
    if (const auto* assignment = std::get_if<Assignment>(&action))
      batches.push_back(assignment->batch);
  }
  return batches;
}

Server started(const ServerOptions& options) {
  Server server(options, {});
  for (int worker = 0; worker < options.workers; ++worker) server.on_ready(worker);
  return server;
}

using Batches = std::vector<int64_t>;

TEST_CASE("every batch is applied once, through reordering, delays, deaths and resumes") {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    INFO("seed " << seed);
    Random random(seed);
    const auto draw = [&random](int64_t bound) { return static_cast<int>(random.below(bound)); };
    const int64_t total = 1 + draw(300);
    std::vector<int> applied(total);
    for (Ledger ledger; ledger.step() < total;) {
      const ServerOptions options{.workers = 1 + draw(17),
                                  .last_step = draw(2) == 0 ? total : draw(total),
                                  .max_staleness = draw(2) == 0 ? -1 : draw(8),
                                  .lookahead = draw(4)};
      const int64_t before = ledger.step();
      ledger = Simulator(options, ledger, applied, random).run();
      REQUIRE(ledger.step() <= std::max(before, options.last_step));
      std::vector<int> expected(total);
      std::fill_n(expected.begin(), ledger.next, 1);
      for (const int64_t batch : ledger.unfinished) expected.at(batch) = 0;
      REQUIRE(applied == expected);
    }
  }
}

TEST_CASE("training waits until every worker is ready or given up") {
  Server server({.workers = 3, .last_step = 10}, {});
  CHECK(server.on_ready(2).empty());
  CHECK(server.on_ready(0).empty());
  CHECK(assigned(server.on_silence(1)) == Batches{0, 1});
  CHECK(assigned(server.on_ready(1)) == Batches{2});
}

TEST_CASE("a silent worker loses its batch, and its late gradient is dropped") {
  Server server = started({.workers = 2, .last_step = 10});
  server.on_silence(0);
  CHECK(assigned(server.on_gradient(1)) == Batches{0});
  const Actions late = server.on_gradient(0);
  CHECK(std::holds_alternative<Discard>(late.front()));
  CHECK(assigned(late) == Batches{2});
  CHECK(server.step() == 1);
}

TEST_CASE("a gradient past the staleness cap is computed again by another worker") {
  Server server = started({.workers = 2, .last_step = 10, .max_staleness = 1});
  server.on_gradient(1);
  server.on_gradient(1);
  CHECK(std::holds_alternative<Discard>(server.on_gradient(0).front()));
  CHECK(assigned(server.on_gradient(1)) == Batches{0});
}

TEST_CASE("batches reserved for a slow worker do not hold up the end") {
  Server server = started({.workers = 2, .last_step = 8, .lookahead = 3});
  for (int i = 0; i < 7; ++i) server.on_gradient(1);
  CHECK(server.ledger() == Ledger{8, {0}});
}

}  // namespace
}  // namespace fastnet::dist
