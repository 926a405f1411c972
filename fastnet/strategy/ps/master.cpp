// The parameter server's loop (Li and others, "Scaling distributed machine learning with the
// parameter server", 2014). In PyTorch's words:
//
//   while batches are left:
//     worker, gradient = the next gradient that has arrived in full    poll_worker()
//     p.grad += gradient                                               take_gradient()
//     if enough gradients are in:                                      end_round()
//       clip_grad_norm_(); optimizer.step(); optimizer.zero_grad()
//     send the worker the weights, and the number of its next batch    send_work()
//
// dist::Server decides how many are enough, and who gets which batch. This file tells it what has
// arrived, and does what it says. Under --masters K, each step is taken on every shard.

#include <utility>

#include "fastnet/core/log.h"
#include "fastnet/dist/round_timer.h"
#include "fastnet/strategy/ps/shard_server.h"
#include "fastnet/strategy/ps/test_weights.h"
#include "fastnet/strategy/strategy.h"

namespace fastnet::training {
namespace {

using State = dist::Server::State;

dist::ServerOptions server_options(const StrategySetup& setup) {
  optim::Optimizer& optimizer = setup.parameters.optimizer();
  const optim::Policy& policy = optimizer.policy();
  return {.workers = setup.spec.workers(),
          .last_step = setup.last_step,
          .max_staleness = setup.spec.options.max_staleness,
          .lookahead = data::DataLoader::kLookahead,
          .batches_per_gradient = setup.spec.batches_per_gradient(),
          .steps_per_update = policy.steps_per_update(setup.spec.workers()),
          .steps_in_round = optimizer.history().round.steps,
          .planned_steps = setup.spec.planned_steps(),
          .quorum = policy.quorum,
          .awaits_stale = policy.grace == 0};
}

class Master : public Strategy {
 public:
  explicit Master(const StrategySetup& setup);

  void advance() override;
  void synchronize() override { device_.main_queue().synchronize(); }
  int64_t step() const override { return server_.step(); }
  dist::Ledger ledger() const override { return server_.ledger(); }
  const dist::Server* server() const override { return &server_; }
  StrategyStats stats() const override;
  const void* test_weights() override { return test_weights_.allocate(); }
  void refresh_test_weights() override { test_weights_.refresh(); }

 private:
  struct Worker {
    std::optional<cluster::StepStats> stats;  // the loss and norm, which come with its gradient
    double assigned_at = 0;
  };

  int rank_of(int worker) const { return setup_.spec.masters() + worker; }
  dist::Actions poll_worker(int worker);
  dist::Actions check_deadline(int worker);
  void end_round(int worker);
  void perform(const dist::Actions& actions);
  void take_gradient(const dist::Apply& apply);
  void send_work(const dist::Assignment& assignment);
  int workers_lost() const { return server_.count(State::dead) + server_.count(State::silent); }

  StrategySetup setup_;
  cluster::Coordinator& coordinator_;
  Device& device_;
  RemoteShards& remote_shards_;
  optim::Optimizer& optimizer_;
  dist::Server server_;
  dist::RoundTimer round_timer_;
  Connections connections_;
  ShardServer own_shard_;
  std::vector<Worker> workers_;
  std::optional<StepResult> result_;  // of the gradient just taken, until it is reported
  dist::WatchClock clock_;
  dist::Backoff backoff_;
  int turn_ = 0;
  int64_t discarded_ = 0;
  TestWeights test_weights_{setup_};
};

Master::Master(const StrategySetup& setup)
    : setup_(setup),
      coordinator_(setup.coordinator),
      device_(setup.backend.device()),
      remote_shards_(setup.parameters.remote_shards()),
      optimizer_(setup.parameters.optimizer()),
      server_(server_options(setup), setup.ledger),
      round_timer_(optimizer_.policy().grace),
      connections_(
          connect(coordinator_, setup.spec, setup.parameters.exchange(), setup.compile.precision)),
      own_shard_(setup.spec.workers(), setup.parameters.exchange(), connections_.buckets,
                 setup.backend, setup.compile, coordinator_.links(), setup.parameters.optimizer()),
      workers_(setup.spec.workers()),
      backoff_(coordinator_.backoff()) {
  coordinator_.gather(cluster::rank_range(1, setup.spec.masters()), cluster::kReady);
}

void Master::advance() {
  const bool moved = coordinator_.keep_alive();
  if (remote_shards_.poll() || moved) backoff_.reset();
  // Taking turns keeps a fast worker from starving the others.
  const int workers = setup_.spec.workers();
  for (int i = 0; i < workers && !result_; ++i) {
    turn_ = (turn_ + 1) % workers;
    perform(poll_worker(turn_));
  }
  if (result_) return setup_.report(*std::exchange(result_, std::nullopt));
  // Under a quorum, a round also ends when the missing gradients are late, or will never come.
  const bool overdue = optimizer_.policy().quorum > 0 && server_.only_stragglers_left() &&
                       round_timer_.overdue(clock_.seconds());
  if (overdue || server_.round_stalled()) {
    end_round(0);
    perform(server_.on_round_ended());
  }
  if (workers_lost() == workers) {
    throw NoWorkers(fmt::format("no worker is left at step {}", server_.step()));
  }
  backoff_.pause(coordinator_.links().under_way());
}

dist::Actions Master::poll_worker(int worker) {
  if (server_.state(worker) == State::dead) return {};
  cluster::Coordinator::Member& member = coordinator_[rank_of(worker)];
  const std::optional<dist::Message> message = coordinator_.receive(member.rank());
  if (member.gone) return server_.on_death(worker);
  std::optional<cluster::StepStats>& stats = workers_[worker].stats;
  const bool ready = message && cluster::kReady.matches(*message);
  if (message && !ready) stats = cluster::kStepStats.read(*message);
  // No master applies a gradient until every master has its part.
  const bool whole =
      stats && own_shard_.has_gradient(worker) && remote_shards_.have_gradient(worker);
  if (!ready && !whole) return check_deadline(worker);
  if (std::exchange(member.silent, false)) log::info("worker rank {} is back", member.rank());
  return ready ? server_.on_ready(worker) : server_.on_gradient(worker);
}

dist::Actions Master::check_deadline(int worker) {
  const State state = server_.state(worker);
  if (state != State::starting && state != State::busy) return {};
  const bool busy = state == State::busy;
  const auto batches = static_cast<double>(setup_.spec.batches_per_gradient());
  const double allowed =
      busy ? batches * coordinator_.deadlines().worker : coordinator_.deadlines().startup;
  if (clock_.seconds() - workers_[worker].assigned_at < allowed) return {};
  coordinator_.require_masters(cluster::rank_range(1, setup_.spec.masters()));
  log::warn("worker rank {} has been silent for {} s ({}); going on without it", rank_of(worker),
            allowed, busy ? "--worker-timeout" : "--startup-timeout");
  coordinator_[rank_of(worker)].silent = true;
  return server_.on_silence(worker);
}

void Master::end_round(int worker) {
  const auto own = [this] { return optimizer_.round_squared_norm(device_.main_queue()); };
  const float squared_norm = optimizer_.clips() ? remote_shards_.round_squared_norm(own) : 0;
  remote_shards_.send({ShardOp::end_round, worker, server_.step(), squared_norm});
  own_shard_.end_round(worker, server_.step(), squared_norm);
  round_timer_.stop();
}

void Master::perform(const dist::Actions& actions) {
  for (const dist::Action& action : actions) {
    if (const auto* apply = std::get_if<dist::Apply>(&action)) {
      take_gradient(*apply);
    } else if (const auto* assignment = std::get_if<dist::Assignment>(&action)) {
      send_work(*assignment);
    } else {
      workers_[std::get<dist::Discard>(action).worker].stats.reset();
      ++discarded_;
    }
    backoff_.reset();
  }
}

void Master::take_gradient(const dist::Apply& apply) {
  cluster::StepStats stats = std::exchange(workers_[apply.worker].stats, std::nullopt).value();
  if (stats.batch != apply.batch) {
    throw Error(fmt::format("rank {} sent the gradient of batch {}, not of batch {}",
                            rank_of(apply.worker), stats.batch, apply.batch));
  }
  result_ = {rank_of(apply.worker), server_.step(), apply.staleness, std::move(stats),
             apply.batches};
  const float squared_norm = result_->stats.report.squared_norm;
  const optim::Tally tally{apply.batches, result_->applied() ? result_->stats.samples : 0};
  // A gradient that is a whole round needs no sum: the update reads it where it arrived.
  const bool alone = apply.ends_round && optimizer_.history().round.steps == 0;
  if (alone && optimizer_.policy().forecast == 0) {
    remote_shards_.send({ShardOp::apply, apply.worker, apply.step, squared_norm, 0, tally});
    own_shard_.apply(apply.worker, apply.step, squared_norm, apply.batches);
    return round_timer_.stop();
  }
  remote_shards_.send({.kind = ShardOp::accumulate, .worker = apply.worker, .tally = tally});
  own_shard_.accumulate(apply.worker, tally);
  round_timer_.note_arrival(clock_.seconds());
  if (apply.ends_round) end_round(apply.worker);
}

void Master::send_work(const dist::Assignment& assignment) {
  workers_[assignment.worker].assigned_at = clock_.seconds();
  round_timer_.start(clock_.seconds());
  coordinator_.send(rank_of(assignment.worker), cluster::kAssignment, assignment);
  remote_shards_.send({ShardOp::assign, assignment.worker, assignment.step});
  own_shard_.assign(assignment.worker, assignment.step);
}

StrategyStats Master::stats() const {
  StrategyStats result{.transport = connections_.transports,
                       .buckets = connections_.buckets,
                       .workers_lost = workers_lost(),
                       .gradients_discarded = discarded_,
                       .masters = remote_shards_.latest_acks()};
  result.masters.insert(
      result.masters.begin(),
      {0, coordinator_.links().bytes_in(), coordinator_.links().bytes_out(), device_.peak_bytes()});
  return result;
}

}  // namespace

std::unique_ptr<Strategy> make_master(const StrategySetup& setup) {
  return std::make_unique<Master>(setup);
}

}  // namespace fastnet::training
