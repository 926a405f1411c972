// Synchronous SGD. Every rank holds all of the weights and computes its share of one large batch.
// An all-reduce, which starts while the backward pass still runs, gives each the same gradient, so
// each makes the same update. Rank 0 also says which batch is next, tests and saves.

#include <algorithm>
#include <utility>

#include "fastnet/cuda/all_reduce.h"
#include "fastnet/dist/all_reduce.h"
#include "fastnet/train/log.h"
#include "fastnet/train/loop.h"
#include "fastnet/train/replica.h"
#include "fastnet/train/uplink.h"

namespace fastnet {
namespace {

using dist::Kind;

// What rank 0 has settled. An empty id means MPI.
struct Agreement {
  int buckets = 1;
  std::string nccl_id;
};

class SyncRank {
 public:
  SyncRank(const Plan& plan, Backend& backend, const CompileOptions& compile,
           optim::Optimizer& optimizer, int threads, const Agreement& agreement)
      : optimizer_(optimizer), queue_(backend.device().main_queue()) {
    replica_ =
        std::make_unique<Replica>(plan, backend, compile, optimizer, agreement.buckets, threads);

    const DType type = storage_type(compile.precision);
    void* gradient = replica_->gradient.data();
    reduce_ =
        agreement.nccl_id.empty()
            ? dist::make_mpi_all_reduce(backend.device(), optimizer.params(), type, gradient)
            : cuda::make_nccl_all_reduce(backend.device(), optimizer.params(), type, gradient,
                                         {agreement.nccl_id, dist::mpi::rank(), dist::mpi::size()});
  }

  const void* working() const { return replica_->working; }

  void start(const dist::Deal& deal) {
    Stepper& stepper = *replica_->stepper;
    const int buckets = static_cast<int>(replica_->buckets.size());
    step_ = deal.step;
    squared_norm_.reset();
    stepper.fetch(deal);
    stepper.load();
    for (int b = 0; b < buckets; ++b) stepper.executor().run(b);
    for (int b = buckets; b-- > 0;) {
      reduce_->add(replica_->buckets[b], stepper.share(), stepper.executor().gradient_ready(b));
    }
  }

  // Gives this rank's own results, once.
  std::optional<Trailer> collect() {
    Stepper& stepper = *replica_->stepper;
    if (stepper.in_flight() == 0 || !stepper.executor().can_collect()) return std::nullopt;
    return stepper.collect();
  }

  // The whole gradient's squared norm, once it is here.
  std::optional<float> poll() {
    if (!squared_norm_) squared_norm_ = reduce_->poll();
    return squared_norm_;
  }

  void update() {
    Update update = replica_->begin_update(optimizer_, step_);
    update.known_squared_norm = squared_norm_.value();
    optimizer_.apply(update, optimizer_.params().whole(), queue_);
    optimizer_.observe(update.known_squared_norm);
  }

 private:
  optim::Optimizer& optimizer_;
  Queue& queue_;
  std::unique_ptr<Replica> replica_;
  std::unique_ptr<AllReduce> reduce_;
  int64_t step_ = 0;
  std::optional<float> squared_norm_;
};

void add(Trailer& sum, const Trailer& part) {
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

std::string own_nccl_obstacle(Backend& backend) {
  return backend.device().is_gpu() ? cuda::nccl_obstacle() : "it has no GPU";
}

// Why these ranks cannot use NCCL, or nothing.
std::string nccl_obstacle(Crew& crew) {
  std::string why = own_nccl_obstacle(crew.backend());
  crew.gather(rank_range(1, crew.size()), [&why](Crew::Member& member, const std::string& body) {
    if (!body.empty()) why = fmt::format("rank {}: {}", member.rank(), body);
  });
  for (const dist::RankInfo& rank : crew.ranks()) {
    const auto same = [&rank](const auto& other) { return other.shares_device_with(rank); };
    if (!rank.on_gpu() || std::ranges::count_if(crew.ranks(), same) > 1) {
      return "not every rank has a GPU of its own";
    }
  }
  return why;
}

Agreement agree(const LoopSetup& setup) {
  Crew& crew = setup.crew;
  const std::string why_not = nccl_obstacle(crew);
  const bool nccl = why_not.empty() && setup.plan.options.transport != "host";
  if (!why_not.empty() && crew.ranks()[0].on_gpu()) log::warn("NCCL is not used: {}", why_not);
  const dist::Transport like = nccl ? dist::Transport::device : dist::Transport::host;
  Agreement agreement{bucket_count(setup.plan, setup.compile.precision, crew.ranks(), like),
                      nccl ? cuda::make_nccl_id() : ""};
  crew.tell_all(Kind::agreed, encode(agreement.buckets) + agreement.nccl_id);
  return agreement;
}

class SyncLoop : public Loop {
 public:
  explicit SyncLoop(const LoopSetup& setup)
      : setup_(setup),
        crew_(setup.crew),
        server_(setup.make_server()),
        actions_(server_.on_ready(0)),
        agreement_(agree(setup)),
        own_(setup.plan, crew_.backend(), setup.compile, setup.parameters.optimizer(),
             crew_.threads_for(0), agreement_) {
    crew_.gather(rank_range(1, crew_.size()));  // until all are ready
  }

  // The survivors are caught in an all-reduce that cannot end, so they cannot say goodbye.
  ~SyncLoop() override {
    if (lost_ > 0) dist::mpi::abandon();
  }

  void advance() override {
    const dist::Deal* deal = last_deal(actions_);
    if (deal == nullptr) return;
    crew_.tell_all(Kind::work, encode(*deal));
    Trailer trailer;
    try {
      own_.start(*deal);
      trailer = wait_for_all();
    } catch (const dist::PeerLost& lost) {  // the all-reduce has noticed first
      lose(lost.what());
    }
    own_.update();
    actions_ = server_.on_gradient(0);
    setup_.report({.step = server_.step(), .trailer = trailer});
  }

  void settle() override { crew_.backend().device().main_queue().synchronize(); }
  const dist::Server& server() const override { return server_; }
  const void* test_weights() override { return own_.working(); }
  LoopFacts facts() const override {
    return {.transport = agreement_.nccl_id.empty() ? "host" : "nccl",
            .buckets = agreement_.buckets,
            .workers_lost = lost_};
  }

 private:
  Trailer wait_for_all() {
    Trailer sum;
    std::vector<int> awaited = rank_range(0, crew_.size());
    const auto arrived = [&](int rank) {
      const std::optional<Trailer> trailer = rank == 0 ? own_.collect() : receive(rank);
      if (trailer) add(sum, *trailer);
      return trailer.has_value();
    };
    dist::WatchClock clock;
    // Once all have computed, only the transfer is left.
    for (dist::Backoff backoff = crew_.backoff();; backoff.pause(awaited.empty())) {
      std::erase_if(awaited, arrived);
      const std::optional<float> squared_norm = own_.poll();
      if (squared_norm && awaited.empty()) {
        sum.report.squared_norm = *squared_norm;
        return sum;
      }
      if (clock.seconds() < crew_.deadlines().worker) continue;
      lose(awaited.empty()
               ? "the all-reduce has not ended within --worker-timeout"
               : fmt::format("rank {} is silent past --worker-timeout", awaited.back()));
    }
  }

  std::optional<Trailer> receive(int rank) {
    const std::optional<dist::Message> message = crew_.receive(rank);
    if (crew_[rank].gone) lose(fmt::format("rank {} is lost", rank));
    return message ? std::optional(decode<Trailer>(message->body)) : std::nullopt;
  }

  [[noreturn]] void lose(const std::string& what) {
    lost_ = 1;
    throw NoWorkers(what + ", and synchronous training needs every rank");
  }

  LoopSetup setup_;
  Crew& crew_;
  dist::Server server_;
  dist::Actions actions_;
  Agreement agreement_;
  SyncRank own_;
  int lost_ = 0;
};

}  // namespace

std::unique_ptr<Loop> make_sync_loop(const LoopSetup& setup) {
  return std::make_unique<SyncLoop>(setup);
}

void run_sync_rank(Uplink& uplink, const Plan& plan) {
  Backend& backend = uplink.backend();
  const CompileOptions compile = compile_options(plan.options.job.compute, backend);
  optim::Optimizer optimizer =
      make_optimizer(plan, plan.network.params(), backend, compile.precision);
  receive_parameters(uplink, optimizer);
  uplink.send(Kind::answer, own_nccl_obstacle(backend));
  const std::string agreed = uplink.next().body;
  SyncRank own(plan, backend, compile, optimizer, uplink.threads(),
               {decode<int>(agreed), agreed.substr(sizeof(int))});
  uplink.send(Kind::ready);
  while (true) {
    own.start(decode<dist::Deal>(uplink.next().body));
    std::optional<Trailer> trailer;
    uplink.wait_until([&] { return own.poll(), (trailer = own.collect()).has_value(); });
    uplink.send(Kind::trailer, encode(*trailer));
    uplink.wait_until([&] { return own.poll() || uplink.dismissed(); }, true);
    if (own.poll()) own.update();
  }
}

}  // namespace fastnet
