// Turns what arrives from the other ranks into events for the server, and carries out its actions.

#include <utility>

#include "fastnet/train/log.h"
#include "fastnet/train/loop.h"
#include "fastnet/train/slots.h"

namespace fastnet {
namespace {

using dist::Kind;
using State = dist::Server::State;

class MasterLoop : public Loop {
 public:
  explicit MasterLoop(const LoopSetup& setup);

  void advance() override;
  void settle() override { device_.main_queue().synchronize(); }
  const dist::Server& server() const override { return server_; }
  LoopFacts facts() const override;
  const void* test_weights() override;
  void refresh_test_weights() override;

 private:
  struct Worker {
    std::optional<Trailer> trailer;
    double dealt_at = 0;
  };

  int rank_of(int worker) const { return setup_.plan.masters() + worker; }
  dist::Actions attend(int worker);
  dist::Actions check_deadline(int worker);
  void perform(const dist::Apply& apply);
  void perform(const dist::Discard& discard);
  void perform(const dist::Deal& deal);
  int workers_lost() const { return server_.count(State::dead) + server_.count(State::silent); }

  LoopSetup setup_;
  Crew& crew_;
  Device& device_;
  Keepers& keepers_;
  dist::Server server_;
  Wiring wiring_;
  Slots slots_;
  std::vector<Worker> workers_;
  std::optional<StepResult> result_;
  dist::WatchClock clock_;
  dist::Backoff backoff_;
  int turn_ = 0;
  int64_t discarded_ = 0;

  // For testing, and made only if the run tests.
  Buffer joined_weights_;  // if there are keepers
  Buffer working_copy_;    // unless it would be fp32
  std::unique_ptr<Updater> publisher_;
};

MasterLoop::MasterLoop(const LoopSetup& setup)
    : setup_(setup),
      crew_(setup.crew),
      device_(crew_.backend().device()),
      keepers_(setup.parameters.keepers()),
      server_(setup.make_server()),
      wiring_(connect(crew_, setup.plan, setup.parameters.exchange(), setup.compile.precision)),
      slots_(setup.plan, setup.parameters.exchange(), wiring_.buckets, crew_.backend(),
             setup.compile, crew_.links(), setup.parameters.optimizer()),
      workers_(setup.plan.workers()),
      backoff_(crew_.backoff()) {
  crew_.gather(rank_range(1, setup.plan.masters()));  // until the keepers are ready
}

void MasterLoop::advance() {
  const bool moved = crew_.keep_alive();
  if (keepers_.poll() || moved) backoff_.reset();
  // Taking turns keeps a fast worker from starving the others.
  const int workers = setup_.plan.workers();
  for (int i = 0; i < workers && !result_; ++i) {
    turn_ = (turn_ + 1) % workers;
    for (const dist::Action& action : attend(turn_)) {
      std::visit([this](const auto& each) { perform(each); }, action);
      backoff_.reset();
    }
  }
  if (result_) return setup_.report(*std::exchange(result_, std::nullopt));
  if (workers_lost() == workers) {
    throw NoWorkers(fmt::format("no worker is left at step {}", server_.step()));
  }
  backoff_.pause(crew_.links().under_way());
}

dist::Actions MasterLoop::attend(int worker) {
  if (server_.state(worker) == State::dead) return {};
  Crew::Member& member = crew_[rank_of(worker)];
  const std::optional<dist::Message> message = crew_.receive(member.rank());
  if (member.gone) return server_.on_death(worker);
  std::optional<Trailer>& trailer = workers_[worker].trailer;
  const bool ready = message && message->kind == Kind::ready;
  if (message && !ready) trailer = decode<Trailer>(message->body);
  // No master applies a gradient until every master has its part.
  const bool whole = trailer && slots_.has_gradient(worker) && keepers_.have_gradient(worker);
  if (!ready && !whole) return check_deadline(worker);
  if (std::exchange(member.silent, false)) log::info("worker rank {} is back", member.rank());
  return ready ? server_.on_ready(worker) : server_.on_gradient(worker);
}

dist::Actions MasterLoop::check_deadline(int worker) {
  const State state = server_.state(worker);
  if (state != State::starting && state != State::busy) return {};
  const bool busy = state == State::busy;
  const double allowed = busy ? crew_.deadlines().worker : crew_.deadlines().startup;
  if (clock_.seconds() - workers_[worker].dealt_at < allowed) return {};
  log::warn("worker rank {} has been silent for {} s ({}); going on without it", rank_of(worker),
            allowed, busy ? "--worker-timeout" : "--startup-timeout");
  crew_[rank_of(worker)].silent = true;
  return server_.on_silence(worker);
}

void MasterLoop::perform(const dist::Apply& apply) {
  Trailer trailer = std::exchange(workers_[apply.worker].trailer, std::nullopt).value();
  if (trailer.batch != apply.batch) {
    throw Error(fmt::format("rank {} sent the gradient of batch {}, not of batch {}",
                            rank_of(apply.worker), trailer.batch, apply.batch));
  }
  keepers_.order({Order::Kind::apply, apply.worker, apply.step, trailer.report.squared_norm});
  slots_.apply(apply.worker, apply.step, trailer.report.squared_norm);
  result_ = {rank_of(apply.worker), apply.step + 1, apply.staleness, std::move(trailer)};
}

void MasterLoop::perform(const dist::Discard& discard) {
  workers_[discard.worker].trailer.reset();
  ++discarded_;
}

void MasterLoop::perform(const dist::Deal& deal) {
  workers_[deal.worker].dealt_at = clock_.seconds();
  crew_.tell(rank_of(deal.worker), Kind::work, encode(deal));
  keepers_.order({Order::Kind::deal, deal.worker, deal.step});
  slots_.deal(deal.worker, deal.step);
}

LoopFacts MasterLoop::facts() const {
  LoopFacts facts{.transport = wiring_.transports,
                  .buckets = wiring_.buckets,
                  .workers_lost = workers_lost(),
                  .gradients_discarded = discarded_,
                  .masters = keepers_.latest_receipts()};
  facts.masters.insert(facts.masters.begin(), {0, crew_.links().bytes_in(),
                                               crew_.links().bytes_out(), device_.peak_bytes()});
  return facts;
}

const void* MasterLoop::test_weights() {
  const ParamLayout& params = setup_.plan.network.params();
  const DType type = storage_type(setup_.compile.precision);
  const void* weights = setup_.parameters.optimizer().weights();
  if (setup_.plan.masters() > 1) {
    joined_weights_ = device_.allocate(params.bytes(DType::f32));
    weights = joined_weights_.data();
  }
  if (type == DType::f32) return weights;
  publisher_ = crew_.backend().make_updater(params, setup_.compile.precision);
  working_copy_ = device_.allocate(params.bytes(type));
  return working_copy_.data();
}

void MasterLoop::refresh_test_weights() {
  Queue& queue = device_.main_queue();
  const optim::Optimizer& optimizer = setup_.parameters.optimizer();
  const float* weights = optimizer.weights();
  if (setup_.plan.masters() > 1) {
    std::vector<float> own(optimizer.params().size());
    queue.copy(own.data(), weights, own.size() * sizeof(float));
    queue.synchronize();
    upload(device_, joined_weights_.as<float>(), setup_.parameters.join(0, own, keepers_.fetch(1)));
    weights = joined_weights_.as<float>();
  }
  if (publisher_) publisher_->publish(weights, working_copy_.data(), queue);
}

}  // namespace

std::unique_ptr<Loop> make_master_loop(const LoopSetup& setup) {
  return std::make_unique<MasterLoop>(setup);
}

}  // namespace fastnet
