// A seeded simulator of --masters per-node: rank 0's ledger, and a server on each node, joined by
// queues that deliver late.

#include "fastnet/dist/node_ledger.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "fastnet/core/random.h"
#include "fastnet/dist/shard.h"
#include "tests/support/catch.h"

namespace fastnet::dist {
namespace {

using State = Server::State;
using Batches = std::vector<int64_t>;

class NodeSimulator {
 public:
  NodeSimulator(const NodeLedger::Options& options, const Ledger& ledger, int64_t group,
                std::vector<int>& applied, Random& random)
      : last_step_(options.last_step),
        ledger_(options, ledger),
        applied_(applied),
        random_(random) {
    for (const int workers : options.workers) {
      Node& node = nodes_.emplace_back(Node{workers,
                                            {{.workers = workers,
                                              .lookahead = 2,
                                              .batches_per_gradient = group,
                                              .only_granted = true},
                                             {}}});
      for (int worker = 0; worker < workers; ++worker) node.server.on_ready(worker);
    }
  }

  // Until the last step, a crash of rank 0, or the loss of every worker.
  Ledger run() {
    constexpr int kMostEvents = 1'000'000;
    for (int events = 0; ledger_.step() < last_step_ && !one_in(3000); ++events) {
      REQUIRE(events < kMostEvents);
      const auto dead = [](const Node& node) {
        return node.server.count(State::dead) == node.workers;
      };
      if (std::ranges::all_of(nodes_, dead)) break;
      const int index = draw(std::ssize(nodes_));
      switch (draw(4)) {
        case 0: deliver(nodes_[index].inbox); break;
        case 1: deliver(nodes_[index].outbox); break;
        case 2: work(index); break;
        default: lead(index);
      }
    }
    return ledger_.ledger();
  }

 private:
  using Queue = std::deque<std::function<void()>>;
  struct Node {
    int workers;
    Server server;
    std::map<int, Batches> computing;
    Batches open_sum;
    std::optional<Batches> sealed_sum;  // once rank 0 has heard of it
    Queue inbox;
    Queue outbox;
  };

  int draw(int64_t bound) { return static_cast<int>(random_.below(bound)); }
  bool one_in(int n) { return draw(n) == 0; }
  static void deliver(Queue& queue) {
    if (queue.empty()) return;
    queue.front()();
    queue.pop_front();
  }

  void perform(int index, const Actions& actions, const Batches& arrived = {}) {
    Node& node = nodes_[index];
    for (const Action& action : actions) {
      if (const auto* next = std::get_if<Assignment>(&action)) {
        Batches& batches = node.computing[next->worker] = {next->batch};
        batches.insert(batches.end(), next->upcoming.begin(),
                       next->upcoming.begin() + next->batches - 1);
      } else if (std::holds_alternative<Apply>(action)) {
        node.open_sum.insert(node.open_sum.end(), arrived.begin(), arrived.end());
        node.outbox.emplace_back([=, this] { ledger_.on_added(index, arrived); });
      }
    }
    const int alive =
        node.workers - node.server.count(State::dead) - node.server.count(State::silent);
    node.outbox.emplace_back([=, this, returned = alive == 0 ? node.server.withdraw() : Batches()] {
      ledger_.on_workers(index, alive);
      ledger_.on_returned(index, returned);
    });
  }

  void work(int index) {
    Node& node = nodes_[index];
    const int worker = draw(node.workers);
    if (!node.computing.contains(worker) || one_in(2)) return;
    if (one_in(40)) return perform(index, node.server.on_silence(worker));
    const Batches batches = node.computing.extract(worker).mapped();
    perform(index, one_in(100) ? node.server.on_death(worker) : node.server.on_gradient(worker),
            batches);
  }

  void lead(int index) {
    if (const Batches batches = ledger_.grant(index); !batches.empty()) {
      nodes_[index].inbox.emplace_back(
          [=, this] { perform(index, nodes_[index].server.grant(batches)); });
    }
    if (!sealed_ && ledger_.added() > 0) {
      sealed_ = true;
      for (Node& node : nodes_) {
        node.inbox.emplace_back([&node] {
          node.outbox.emplace_back(
              [&node, sum = std::exchange(node.open_sum, {})] { node.sealed_sum = sum; });
        });
      }
    }
    if (std::ranges::any_of(nodes_, [](const Node& node) { return !node.sealed_sum; })) return;
    for (int k = 0; k < std::ssize(nodes_); ++k) {
      const Batches sum = std::exchange(nodes_[k].sealed_sum, std::nullopt).value();
      for (const int64_t batch : sum) ++applied_.at(batch);
      ledger_.on_applied(k, std::ssize(sum));
    }
    sealed_ = false;
  }

  int64_t last_step_;
  NodeLedger ledger_;
  std::deque<Node> nodes_;
  bool sealed_ = false;
  std::vector<int>& applied_;
  Random& random_;
};

TEST_CASE("node sums apply every batch once, through delays, deaths and resumes") {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    INFO("seed " << seed);
    Random random(seed);
    const auto draw = [&random](int64_t bound) { return static_cast<int>(random.below(bound)); };
    const int64_t total = 1 + draw(150);
    std::vector<int> applied(total);
    for (Ledger ledger; ledger.step() < total;) {
      NodeLedger::Options options{std::vector<int>(1 + draw(4)), draw(2) == 0 ? total : draw(total),
                                  1 + draw(6)};
      for (int& workers : options.workers) workers = 1 + draw(3);
      const int64_t before = ledger.step();
      ledger = NodeSimulator(options, ledger, 1 + draw(2), applied, random).run();
      REQUIRE(ledger.step() <= std::max(before, options.last_step));
      std::vector<int> expected(total);
      std::fill_n(expected.begin(), ledger.next, 1);
      for (const int64_t batch : ledger.unfinished) expected.at(batch) = 0;
      REQUIRE(applied == expected);
    }
  }
}

TEST_CASE("contiguous shards are even, cover the network, and keep Muon's blocks whole") {
  const Learning muon{.method = {.kind = Method::Kind::muon}};
  const ParamLayout whole({{.name = "first", .rows = 3000, .row = {7}},
                           {.name = "mean", .row = {9}, .is_state = true},
                           {.name = "hidden", .rows = 2000, .row = {5}, .learning = muon},
                           {.name = "bias", .row = {10}}});
  for (const int masters : {1, 2, 7}) {
    std::vector<float> covered(whole.size());
    const std::vector<Shard> shards = make_contiguous_shards(whole, masters);
    REQUIRE(std::ssize(shards) == masters);
    for (const Shard& shard : shards) {
      CHECK(shard.params.size() < 1.3 * whole.size() / masters);
      shard.insert(std::vector<float>(shard.params.size(), 1), covered);
      for (size_t i = 0; i < shard.slices.size(); ++i) {
        CHECK(shard.slices[i].first_row % shard.params.params()[i].block_rows() == 0);
      }
    }
    CHECK(std::ranges::count(covered, 1) == 21000 + 9 + 10000 + 10);
  }
}

}  // namespace
}  // namespace fastnet::dist
