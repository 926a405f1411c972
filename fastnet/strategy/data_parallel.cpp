// Data-parallel SGD, as PyTorch's DistributedDataParallel does it. Every rank holds all of the
// weights and computes its share of one large batch. An all-reduce, which starts while the backward
// pass still runs, gives each the same gradient, so each makes the same update. Rank 0 also says
// which batch is next. A single process is the same loop with no other rank.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "fastnet/core/log.h"
#include "fastnet/strategy/all_reduce_choice.h"
#include "fastnet/strategy/buckets.h"
#include "fastnet/strategy/strategy.h"

namespace fastnet::training {
namespace {

using cluster::StepStats;

// Batches that an asynchronous launch left unfinished go first.
int64_t take_batch(dist::Ledger& ledger) {
  if (ledger.unfinished.empty()) return ledger.next++;
  const int64_t batch = ledger.unfinished.front();
  ledger.unfinished.erase(ledger.unfinished.begin());
  return batch;
}

dist::Assignment next_assignment(dist::Ledger& ledger, int64_t last_step) {
  const int64_t step = ledger.step();
  dist::Assignment assignment{.batch = take_batch(ledger), .step = step};
  const int64_t horizon = std::min(last_step, ledger.step() + data::DataLoader::kLookahead);
  for (dist::Ledger ahead = ledger; ahead.step() < horizon;) {
    assignment.upcoming.push_back(take_batch(ahead));
  }
  return assignment;
}

void add(StepStats& sum, const StepStats& part) {
  sum.samples += part.samples;
  sum.skipped.insert(sum.skipped.end(), part.skipped.begin(), part.skipped.end());
  sum.data_wait_seconds = std::max(sum.data_wait_seconds, part.data_wait_seconds);
  sum.memory = {std::max(sum.memory.host, part.memory.host),
                std::max(sum.memory.device, part.memory.device)};
  for (int i = 0; i < kMaxCosts; ++i) {
    Score& score = sum.report.scores[i];
    score.loss += part.report.scores[i].loss;
    score.errors += part.report.scores[i].errors;
    score.top5_errors += part.report.scores[i].top5_errors;
    score.topk_errors += part.report.scores[i].topk_errors;
  }
}

class DataParallel : public Strategy {
 public:
  explicit DataParallel(const StrategySetup& setup);
  ~DataParallel() override;

  void advance() override;
  void synchronize() override;
  int64_t step() const override { return launched_.step(); }
  dist::Ledger ledger() const override { return launched_; }
  StrategyStats stats() const override { return stats_; }
  const void* test_weights() override { return replica_->working_copy(); }
  std::vector<TaskProfile> profile() override;

 private:
  void finish_oldest_step();
  void wait_for_all_ranks();
  void report(StepStats own);
  std::string name_the_silent();
  void or_give_up(const std::function<void()>& steps);
  void give_up();

  StrategySetup setup_;
  cluster::Coordinator& coordinator_;
  dist::Ledger launched_;
  dist::Ledger reported_;
  StrategyStats stats_;
  std::vector<std::optional<StepStats>> shares_;  // of the oldest step, from rank 1 on
  std::optional<Replica> replica_;
};

DataParallel::DataParallel(const StrategySetup& setup)
    : setup_(setup),
      coordinator_(setup.coordinator),
      launched_(setup.ledger),
      reported_(setup.ledger),
      shares_(coordinator_.size() - 1) {
  const Precision precision = setup.compile.precision;
  optim::Optimizer& optimizer = setup.parameters.optimizer();
  Replica::MakeAllReduce make_all_reduce;
  if (setup.spec.sync()) {
    Device& device = setup.backend.device();
    const AllReduceChoice choice = choose_all_reduce(coordinator_, device, setup.spec, precision);
    make_all_reduce =
        choice.factory(device, optimizer.params(), precision, patience_of(coordinator_));
    stats_ = {.transport = choice.transport(), .buckets = choice.buckets};
  } else {
    stats_.buckets = bucket_count(setup.spec, precision, coordinator_.ranks(), {});
  }
  replica_.emplace(setup.spec, setup.backend, setup.compile, optimizer, stats_.buckets,
                   coordinator_.threads_for(0), make_all_reduce);
  stats_.buckets = replica_->buckets();
  coordinator_.gather(cluster::rank_range(1, coordinator_.size()), cluster::kReady);
}

DataParallel::~DataParallel() {
  // The survivors are caught in an all-reduce that cannot end, so they cannot say goodbye.
  if (stats_.workers_lost > 0) dist::mpi::abandon();
  // NCCL lets go of a communicator only when the other ranks do too.
  coordinator_.announce_shutdown();
}

void DataParallel::advance() {
  if (step() >= setup_.last_step) return;
  or_give_up([this] {
    const dist::Assignment assignment = next_assignment(launched_, setup_.last_step);
    coordinator_.broadcast(cluster::kAssignment, assignment);
    replica_->launch(assignment);
    while (!replica_->can_launch()) finish_oldest_step();
  });
}

void DataParallel::synchronize() {
  or_give_up([this] {
    while (replica_->in_flight() > 0) finish_oldest_step();
  });
  replica_->synchronize();
}

// After these faults the weights are sound, and will be saved.
void DataParallel::or_give_up(const std::function<void()>& steps) {
  try {
    steps();
  } catch (const dist::PeerLost& lost) {
    stats_.workers_lost = 1;
    give_up();
    throw NoWorkers(fmt::format("{}, and synchronous training needs every rank", lost.what()));
  } catch (const AllReduce::Broken& broken) {
    stats_.workers_lost = 1;
    give_up();
    throw NoWorkers(fmt::format("{} ({}), and synchronous training needs every rank",
                                name_the_silent(), broken.what()));
  } catch (const cluster::RankFailed&) {
    give_up();
    throw;
  } catch (const InputError&) {
    give_up();
    throw;
  }
}

void DataParallel::finish_oldest_step() {
  if (setup_.spec.sync()) wait_for_all_ranks();
  report(replica_->collect());
}

void DataParallel::wait_for_all_ranks() {
  const auto poll = [this] {
    replica_->poll();
    replica_->take_own_stats();
    for (int rank = 1; rank < coordinator_.size(); ++rank) {
      // A rank may fail after it has sent its share, and then holds the all-reduce up.
      coordinator_.listen(rank);
      if (coordinator_[rank].gone) throw dist::PeerLost(fmt::format("rank {} is lost", rank));
      if (shares_[rank - 1]) continue;
      const std::optional<dist::Message> message = coordinator_.receive(rank);
      if (message) shares_[rank - 1] = cluster::kStepStats.read(*message);
    }
    const bool all = std::ranges::all_of(shares_, &std::optional<StepStats>::has_value);
    if (all && replica_->can_collect()) return dist::Poll::done;
    if (!coordinator_.known_loss().empty()) throw dist::PeerLost(coordinator_.known_loss());
    return replica_->transferring() ? dist::Poll::transferring : dist::Poll::idle;
  };
  if (dist::poll_until(coordinator_.deadlines().worker, poll, coordinator_.backoff())) return;
  throw dist::PeerLost(name_the_silent() + " past --worker-timeout");
}

// A missing share proves little, since a rank that waits for a frozen one sends none either.
std::string DataParallel::name_the_silent() {
  constexpr double kAnswerSeconds = 2;
  if (dist::mpi::abandoned()) return "the all-reduce has stalled";
  const std::vector<int> silent =
      coordinator_.roll_call(cluster::rank_range(1, coordinator_.size()), kAnswerSeconds);
  if (silent.empty()) return "every rank answers, but the all-reduce has stalled";
  return fmt::format("rank {} is silent", fmt::join(silent, " and rank "));
}

void DataParallel::report(StepStats own) {
  for (std::optional<StepStats>& share : shares_) {
    if (share) add(own, *share);
    share.reset();
  }
  take_batch(reported_);
  setup_.report({.step = reported_.step(), .stats = std::move(own)});
}

// The ledger goes back to the last update that was made, so that a checkpoint is true.
void DataParallel::give_up() {
  for (StepStats& own : replica_->cancel()) {
    if (setup_.spec.sync()) {
      shares_.assign(shares_.size(), std::nullopt);
      own.samples = setup_.spec.order().size(own.batch);  // the others' counts may never come
    }
    report(std::move(own));
  }
  launched_ = reported_;
}

std::vector<TaskProfile> DataParallel::profile() {
  if (setup_.spec.sync()) return Strategy::profile();
  synchronize();
  return replica_->profile(step());
}

[[noreturn]] void follow_assignments(cluster::Client& client, Replica& replica) {
  dist::WatchClock since_shutdown;  // which counts only while it is looked at
  const auto ready_for_next = [&] {
    replica.poll();
    while (const std::optional<StepStats> stats = replica.take_own_stats()) {
      client.send(cluster::kStepStats, *stats);
    }
    while (replica.can_collect()) replica.collect();
    // Over slow links, rank 0 may finish the last all-reduce well before this rank does.
    constexpr double kLastStepSeconds = 3;
    if (client.shutdown_requested())
      return replica.in_flight() == 0 || since_shutdown.seconds() > kLastStepSeconds;
    return client.has_next() && replica.can_launch();
  };
  while (true) {
    client.wait_until(ready_for_next, [&replica] { return replica.transferring(); });
    if (client.shutdown_requested())
      throw cluster::Client::Shutdown{};  // NOLINT(hicpp-exception-baseclass)
    replica.launch(client.receive(cluster::kAssignment));
  }
}

}  // namespace

std::unique_ptr<Strategy> make_data_parallel(const StrategySetup& setup) {
  return std::make_unique<DataParallel>(setup);
}

void run_replica(cluster::Client& client, const JobSpec& spec) {
  Backend& backend = client.backend();
  const CompileOptions compile = compile_options(spec.options.job.compute, backend);
  optim::Optimizer optimizer =
      make_optimizer(spec, spec.network.params(), backend, compile.precision);
  receive_parameters(client, optimizer);
  const AllReduceChoice choice = choose_all_reduce(client);
  Replica replica(spec, backend, compile, optimizer, choice.buckets, client.threads(),
                  choice.factory(backend.device(), optimizer.params(), compile.precision,
                                 patience_of(client, spec)));
  client.send(cluster::kReady);
  try {
    follow_assignments(client, replica);
  } catch (const AllReduce::Broken&) {
    // This is most likely the echo of another rank's fault, which should reach rank 0 first.
    constexpr double kEchoSeconds = 5;
    dist::WatchClock clock;
    client.wait_unless_shut_down([&clock] { return clock.seconds() > kEchoSeconds; });
    throw;
  }
}

}  // namespace fastnet::training
