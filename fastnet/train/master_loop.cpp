// Turns what arrives from the workers into events for the server, and carries out its actions.
//
// Each worker has a slot of two buffers here. They need no locks, because of the order of things:
// a worker sends a gradient only after it has all of the weights, which leave only after the
// update that read its last gradient; and they are overwritten only after its next has arrived.

#include <utility>

#include "fastnet/train/log.h"
#include "fastnet/train/loop.h"

namespace fastnet {
namespace {

using dist::Kind;
using State = dist::Server::State;

class MasterLoop : public Loop {
 public:
  explicit MasterLoop(const LoopSetup& setup);

  void advance() override;
  void settle() override { queue_.synchronize(); }
  const dist::Server& server() const override { return server_; }
  LoopFacts facts() const override;
  void* test_weights() override;
  std::vector<TaskProfile> profile() override { throw Error("only a lone rank can profile"); }

 private:
  struct Slot {
    std::optional<Trailer> trailer;
    int64_t holds_step = -1;  // of the weights in its outgoing buffer
    double dealt_at = 0;
  };

  dist::Actions attend(int worker);
  dist::Actions listen(int worker);
  dist::Actions check_deadline(int worker);
  void perform(const dist::Apply& apply);
  void perform(const dist::Discard& discard);
  void perform(const dist::Deal& deal);
  size_t moved_bytes() const;
  int workers_lost() const { return server_.count(State::dead) + server_.count(State::silent); }

  LoopSetup setup_;
  Crew& crew_;
  optim::Optimizer& optimizer_;
  Queue& queue_;
  dist::Server server_;
  dist::Transport transport_;
  std::vector<Bucket> buckets_;
  std::vector<dist::ByteRange> ranges_;
  std::vector<std::unique_ptr<Event>> written_;  // each bucket of the slot last written
  std::vector<Slot> slots_;
  std::optional<StepResult> result_;
  Buffer test_weights_;
  dist::WatchClock clock_;
  dist::Backoff backoff_;
  int turn_ = 0;
  int64_t discarded_ = 0;
};

MasterLoop::MasterLoop(const LoopSetup& setup)
    : setup_(setup),
      crew_(setup.crew),
      optimizer_(setup.optimizer),
      queue_(crew_.backend().device().main_queue()),
      server_(setup.make_server()),
      slots_(crew_.size()),
      backoff_(crew_.backoff()) {
  const TrainOptions& options = setup.plan.options;
  const ParamLayout& params = optimizer_.params();
  const size_t bytes = params.bytes(storage_type(setup.compile.precision));
  crew_.tell_all(Kind::plan, encode_plan(setup.plan, setup.compile.precision));
  transport_ = crew_.connect(dist::parse_transport(options.transport), bytes, options.chunk_bytes);

  const int asked = static_cast<int>(options.buckets);
  const int count = asked > 0 ? asked : choose_buckets(bytes, crew_.ranks(), transport_);
  crew_.tell_all(Kind::plan, encode(count));
  buckets_ = params.buckets(count);
  ranges_ = byte_ranges(params, buckets_, setup.compile.precision);
  for (size_t b = 0; b < buckets_.size(); ++b) {
    written_.push_back(crew_.backend().device().make_event());
  }
}

void MasterLoop::advance() {
  const size_t moved_before = moved_bytes();
  // Taking turns keeps a fast worker from starving the others.
  for (int i = 0; i < crew_.size() && !result_; ++i) {
    turn_ = (turn_ + 1) % crew_.size();
    for (const dist::Action& action : attend(turn_)) {
      std::visit([this](const auto& each) { perform(each); }, action);
    }
  }
  crew_.keep_alive();
  if (result_ || moved_bytes() != moved_before) backoff_.reset();
  if (result_) return setup_.report(*std::exchange(result_, std::nullopt));
  if (workers_lost() == crew_.size()) {
    throw NoWorkers(fmt::format("no worker is left at step {}", server_.step()));
  }
  backoff_.pause(crew_.transferring());
}

dist::Actions MasterLoop::attend(int worker) {
  if (server_.state(worker) == State::dead) return {};
  if (crew_[worker].gone) return server_.on_death(worker);
  dist::Actions actions;
  Crew::reach(crew_[worker], [&] { actions = listen(worker); });
  return actions.empty() ? check_deadline(worker) : actions;
}

dist::Actions MasterLoop::listen(int worker) {
  Crew::Member& member = crew_[worker];
  Slot& slot = slots_[worker];
  const std::optional<dist::Message> message = Crew::receive(member);
  const bool ready = message && message->kind == Kind::ready;
  if (message && !ready) slot.trailer = decode<Trailer>(message->body);
  const bool whole = slot.trailer && member.link->in.missing() == 0 && member.link->out.flush();
  if (!ready && !whole) return {};
  if (std::exchange(member.silent, false)) log::info("worker rank {} is back", member.rank());
  return ready ? server_.on_ready(worker) : server_.on_gradient(worker);
}

dist::Actions MasterLoop::check_deadline(int worker) {
  const State state = server_.state(worker);
  if (state != State::starting && state != State::busy) return {};
  const bool busy = state == State::busy;
  const double allowed = busy ? crew_.deadlines().worker : crew_.deadlines().startup;
  if (clock_.seconds() - slots_[worker].dealt_at < allowed) return {};
  log::warn("worker rank {} has been silent for {} s ({}); going on without it",
            crew_[worker].rank(), allowed, busy ? "--worker-timeout" : "--startup-timeout");
  crew_[worker].silent = true;
  return server_.on_silence(worker);
}

void MasterLoop::perform(const dist::Apply& apply) {
  Slot& slot = slots_[apply.worker];
  const Crew::Member& member = crew_[apply.worker];
  Trailer trailer = std::exchange(slot.trailer, std::nullopt).value();
  if (trailer.batch != apply.batch) {
    throw Error(fmt::format("rank {} sent the gradient of batch {}, not of batch {}", member.rank(),
                            trailer.batch, apply.batch));
  }
  Update update = optimizer_.begin_update(apply.worker, apply.step);
  update.gradient = member.link->in.data();
  update.known_squared_norm = trailer.report.squared_norm;
  update.working = member.link->out.data();
  for (size_t b = 0; b < buckets_.size(); ++b) {
    optimizer_.apply(update, buckets_[b], queue_);
    queue_.record(*written_[b]);
  }
  optimizer_.observe(update.known_squared_norm);
  slot.holds_step = apply.step + 1;
  result_ = {member.rank(), apply.step + 1, apply.staleness, std::move(trailer)};
  if (!result_->applied()) optimizer_.mark_seen(apply.worker, queue_);
}

void MasterLoop::perform(const dist::Discard& discard) {
  slots_[discard.worker].trailer.reset();
  ++discarded_;
}

void MasterLoop::perform(const dist::Deal& deal) {
  Slot& slot = slots_[deal.worker];
  Crew::Member& member = crew_[deal.worker];
  dist::Link& link = *member.link;
  if (std::exchange(slot.holds_step, server_.step()) != server_.step()) {
    optimizer_.publish(link.out.data(), queue_);
    optimizer_.mark_seen(deal.worker, queue_);
    for (const auto& event : written_) queue_.record(*event);
  }
  slot.dealt_at = clock_.seconds();
  Crew::reach(member, [&] {
    member.channel.send(Kind::work, encode(deal));
    for (size_t b = 0; b < ranges_.size(); ++b) link.out.send(ranges_[b], *written_[b]);
    // The backward pass finishes the last bucket first.
    for (size_t b = ranges_.size(); b-- > 0;) link.in.expect(ranges_[b]);
  });
}

size_t MasterLoop::moved_bytes() const {
  size_t bytes = 0;
  for (int worker = 0; worker < crew_.size(); ++worker) bytes += crew_[worker].link->moved_bytes();
  return bytes;
}

LoopFacts MasterLoop::facts() const {
  return {.transport = to_string(transport_),
          .buckets = static_cast<int>(buckets_.size()),
          .workers_lost = workers_lost(),
          .gradients_discarded = discarded_,
          .master_bytes = moved_bytes()};
}

void* MasterLoop::test_weights() {
  const DType type = storage_type(setup_.compile.precision);
  if (type == DType::f32) return optimizer_.weights();
  if (test_weights_.bytes() == 0) {
    test_weights_ = crew_.backend().device().allocate(optimizer_.params().bytes(type));
  }
  return test_weights_.data();
}

}  // namespace

std::unique_ptr<Loop> make_master_loop(const LoopSetup& setup) {
  return std::make_unique<MasterLoop>(setup);
}

}  // namespace fastnet
