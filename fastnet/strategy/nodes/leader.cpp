// Rank 0 under --masters per-node. It grants batches to the nodes and says when a round ends, and
// is also the master of its own node. No gradient or weight passes through it on the way elsewhere.

#include <algorithm>
#include <utility>

#include "fastnet/core/log.h"
#include "fastnet/dist/node_ledger.h"
#include "fastnet/dist/round_timer.h"
#include "fastnet/strategy/nodes/node_master.h"
#include "fastnet/strategy/ps/test_weights.h"
#include "fastnet/strategy/strategy.h"

namespace fastnet::training {
namespace {

using Op = NodeCommand::Op;

dist::NodeLedger::Options ledger_options(const StrategySetup& setup) {
  const JobSpec& spec = setup.spec;
  // One gradient more than a worker has in hand hides the time that a grant takes.
  dist::NodeLedger::Options options{
      {}, setup.last_step, 2 * spec.batches_per_gradient() + data::DataLoader::kLookahead};
  for (int node = 0; node < spec.masters(); ++node) {
    options.workers.push_back(static_cast<int>(node_workers(spec, spec.master_rank(node)).size()));
  }
  return options;
}

class Leader : public Strategy {
 public:
  explicit Leader(const StrategySetup& setup);
  ~Leader() override;

  void advance() override;
  void synchronize() override;
  int64_t step() const override { return ledger_.step(); }
  dist::Ledger ledger() const override { return ledger_.ledger(); }
  StrategyStats stats() const override;
  const void* test_weights() override { return test_weights_.allocate(); }
  void refresh_test_weights() override { test_weights_.refresh(); }

 private:
  struct Node {
    NodeStatus status;
    int64_t granted = 0;
    std::deque<NodeReport> gradients;  // added, and not yet applied
    std::optional<int64_t> reduced;    // how many of them the round in progress takes
    float squared_norm = 0;
    ShardAck traffic;
  };

  bool poll();  // whether anything happened
  void wait_until(const std::function<bool()>& condition, double patience_seconds);
  void require_masters() {
    coordinator_.require_masters(setup_.parameters.remote_shards().ranks());
  }
  void take(int index, NodeReport report);
  void send(int node, const NodeCommand& command);
  void broadcast(const NodeCommand& command);
  bool all(const std::function<bool(const Node&)>& holds) const {
    return std::ranges::all_of(nodes_, holds);
  }
  bool round_is_due();
  bool round_is_reduced() const {
    return all([](const Node& node) { return node.reduced.has_value(); });
  }
  void update();

  StrategySetup setup_;
  cluster::Coordinator& coordinator_;
  optim::Optimizer& optimizer_;
  dist::NodeLedger ledger_;
  std::vector<Node> nodes_;
  Connections connections_;
  NodeMaster own_;
  TestWeights test_weights_;
  dist::RoundTimer round_timer_;
  dist::WatchClock clock_;
  dist::Backoff backoff_;
  bool sealed_ = false;
  int64_t updates_ = 0;
  double heard_at_ = 0;
  int turn_ = 0;
};

Leader::Leader(const StrategySetup& setup)
    : setup_(setup),
      coordinator_(setup.coordinator),
      optimizer_(setup.parameters.optimizer()),
      ledger_(ledger_options(setup), setup.ledger),
      nodes_(setup.spec.masters()),
      connections_(
          connect(coordinator_, setup.spec, setup.parameters.exchange(), setup.compile.precision)),
      own_(setup.spec, setup.parameters.exchange(), setup.backend, setup.compile.precision,
           connections_.buckets, coordinator_.links(), optimizer_, coordinator_.deadlines()),
      test_weights_(setup),
      round_timer_(optimizer_.policy().grace),
      backoff_(coordinator_.backoff()) {
  const auto started = [](const Node& node) {
    return node.status.started && node.status.version == 0;
  };
  wait_until([&] { return all(started); }, coordinator_.deadlines().startup);
}

// A worker must not be handed work once it has been told to leave, so the nodes stop first.
Leader::~Leader() {
  constexpr double kStopSeconds = 5;
  if (dist::mpi::abandoned()) return;
  try {
    broadcast({Op::stop});
    dist::poll_until(kStopSeconds, [this] {
      const bool moved = poll();
      if (all([](const Node& node) { return node.status.stopped && node.status.computing == 0; }))
        return dist::Poll::done;
      return moved ? dist::Poll::progress : dist::Poll::idle;
    });
  } catch (const Error& error) {
    log::warn("{}", error.what());
  }
}

bool Leader::poll() {
  bool moved = coordinator_.keep_alive();
  RemoteShards& remote = setup_.parameters.remote_shards();
  try {
    remote.poll();
    while (std::optional<NodeReport> report = own_.poll()) {
      take(0, std::move(*report));
      moved = true;
    }
  } catch (const dist::PeerLost&) {
    dist::mpi::abandon();  // the other masters wait for its shard, and cannot leave
    throw;
  }
  for (const auto& [shard, message] : remote.take_node_reports()) {
    take(shard, kNodeReport.read(message));
    moved = true;
  }
  // A worker tells rank 0 only of a fault.
  turn_ = (turn_ + 1) % coordinator_.size();
  if (!setup_.spec.is_master(turn_)) coordinator_.receive(turn_);
  return moved;
}

void Leader::wait_until(const std::function<bool()>& condition, double patience_seconds) {
  const auto look = [&] {
    const bool moved = poll();
    if (condition()) return dist::Poll::done;
    if (moved) return dist::Poll::progress;
    return coordinator_.links().under_way() ? dist::Poll::transferring : dist::Poll::idle;
  };
  // Rank 0 cannot see the transfers between other nodes, so it waits on while their masters answer.
  while (!dist::poll_until(patience_seconds, look, backoff_)) require_masters();
}

void Leader::take(int index, NodeReport report) {
  Node& node = nodes_[index];
  node.status = report.status;
  node.traffic = report.traffic;
  ledger_.on_workers(index, report.status.workers);
  ledger_.on_returned(index, report.returned);
  for (const int rank : node_workers(setup_.spec, setup_.spec.master_rank(index))) {
    coordinator_[rank].silent = std::ranges::count(report.silent, rank) > 0;
  }
  if (report.reduced) {
    node.reduced = report.reduced;
    node.squared_norm = report.squared_norm;
  }
  if (report.batches.empty()) return;
  ledger_.on_added(index, report.batches);
  round_timer_.note_arrival(clock_.seconds());
  node.gradients.push_back(std::move(report));
}

void Leader::send(int node, const NodeCommand& command) {
  node == 0 ? own_.obey(command)
            : coordinator_.send(setup_.spec.master_rank(node), kNodeCommand, command);
}

// Rank 0's own node is last, so that the others do not wait for its work.
void Leader::broadcast(const NodeCommand& command) {
  for (int node = static_cast<int>(nodes_.size()); node-- > 0;) send(node, command);
}

// No round is begun in the call that ends one, so tests and saves find none in progress.
void Leader::advance() {
  const bool moved = poll();
  if (sealed_ && round_is_reduced()) return update();
  if (moved) {
    backoff_.reset();
    heard_at_ = clock_.seconds();
    round_timer_.start(heard_at_);
  }
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    const std::vector<int64_t> batches = ledger_.grant(node);
    nodes_[node].granted += std::ssize(batches);
    if (!batches.empty()) send(node, {Op::grant, batches});
  }
  if (!sealed_ && round_is_due()) {
    broadcast({Op::seal});
    sealed_ = true;
    backoff_.reset();
  } else if (!sealed_ && ledger_.workers() == 0) {
    throw NoWorkers(fmt::format("no worker is left at step {}", step()));
  }
  // A frozen master holds up every round, and soon everything else.
  if (clock_.seconds() - heard_at_ > coordinator_.deadlines().worker) {
    require_masters();
    heard_at_ = clock_.seconds();
  }
  backoff_.pause(coordinator_.links().under_way());
}

bool Leader::round_is_due() {
  if (ledger_.added() == 0) return false;
  const optim::Policy& policy = optimizer_.policy();
  const int64_t held = ledger_.added() + optimizer_.history().round.steps;
  const int64_t needed =
      policy.steps_per_update(policy.quorum > 0 ? ledger_.workers() : setup_.spec.workers());
  if (held >= needed || step() + ledger_.added() == setup_.last_step) return true;
  if (2 * held >= needed && round_timer_.overdue(clock_.seconds())) return true;
  // Or no more will come.
  return all([this](const Node& node) {
    return node.status.computing == 0 && node.status.version == updates_ &&
           node.status.granted == node.granted;
  });
}

void Leader::update() {
  NodeCommand command{Op::update};
  std::vector<StepResult> results;
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    Node& node = nodes_[index];
    command.squared_norm += node.squared_norm;
    for (int64_t left = std::exchange(node.reduced, std::nullopt).value(); left > 0; --left) {
      NodeReport& gradient = node.gradients.front();
      const int64_t steps = std::ssize(gradient.batches);
      ledger_.on_applied(index, steps);
      results.push_back(
          {gradient.rank, step(), gradient.staleness, std::move(gradient.stats), steps});
      node.gradients.pop_front();
      command.tally.steps += steps;
      if (results.back().applied()) command.tally.samples += results.back().stats.samples;
    }
  }
  command.step = step();
  broadcast(command);
  sealed_ = false;
  ++updates_;
  round_timer_.stop();
  backoff_.reset();
  for (const StepResult& result : results) setup_.report(result);
}

void Leader::synchronize() {
  if (sealed_) {
    wait_until([this] { return round_is_reduced(); }, coordinator_.deadlines().worker);
    update();
  }
  setup_.backend.device().main_queue().synchronize();
}

StrategyStats Leader::stats() const {
  StrategyStats result{.transport = connections_.transports,
                       .buckets = connections_.buckets,
                       .workers_lost = setup_.spec.workers() - ledger_.workers()};
  for (const Node& node : nodes_) {
    result.gradients_discarded += node.status.discarded;
    result.masters.push_back(node.traffic);
  }
  return result;
}

}  // namespace

std::unique_ptr<Strategy> make_node_leader(const StrategySetup& setup) {
  return std::make_unique<Leader>(setup);
}

}  // namespace fastnet::training
