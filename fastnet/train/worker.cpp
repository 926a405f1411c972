// A worker gets weights and a batch, computes the gradient, sends it, and starts again.

#include <algorithm>
#include <utility>

#include "fastnet/train/loop.h"
#include "fastnet/train/stepper.h"
#include "fastnet/train/uplink.h"

namespace fastnet {
namespace {

class Worker {
 public:
  Worker(Uplink& uplink, const Plan& plan);
  void step(const dist::Deal& deal);

 private:
  struct Master {
    dist::Link* link;
    Routing routing;
  };

  void place_buffers(const ParamLayout& params, DType type);
  void wait_until(const std::function<bool()>& condition);
  bool has_weights(size_t bucket) const;
  void send_gradient();

  Uplink& uplink_;
  Device& device_;
  std::vector<Master> masters_;
  std::vector<Factors> factors_;  // empty unless some master takes them
  size_t buckets_ = 0;
  std::byte* weights_ = nullptr;
  std::byte* gradient_ = nullptr;
  std::unique_ptr<Event> factors_copied_;
  std::unique_ptr<Stepper> stepper_;
};

Worker::Worker(Uplink& uplink, const Plan& plan)
    : uplink_(uplink), device_(uplink.backend().device()), factors_copied_(device_.make_event()) {
  CompileOptions compile = compile_options(plan.options.job.compute, uplink.backend());
  const DType type = storage_type(compile.precision);
  const Exchange exchange(plan, compile.precision);
  const int bucket_count = decode<int>(uplink.connect());
  Program program = plan.training_program(compile.passes);
  for (int rank = 0; rank < plan.masters(); ++rank) {
    dist::Link& link = uplink.links()[rank];
    masters_.push_back({&link, exchange.routing(rank, link.offer().factors, bucket_count)});
    if (masters_.back().routing.multiply) factors_ = find_factors(program, type);
  }
  for (const Factors& factors : factors_) {
    program.outputs.insert(program.outputs.end(), {factors.x.value, factors.dy.value});
  }
  place_buffers(program.params, type);
  compile.buckets = program.params.buckets(bucket_count);
  compile.weights = weights_;
  compile.gradient = gradient_;
  buckets_ = compile.buckets.size();
  stepper_ = std::make_unique<Stepper>(plan, program, uplink.backend(), compile, uplink.threads());
  device_.main_queue().synchronize();
}

// Kernels work straight in the slot if it is on their own device and has their layout.
void Worker::place_buffers(const ParamLayout& params, DType type) {
  const dist::Link& first = *masters_.front().link;
  const bool in_place = masters_.size() == 1 && factors_.empty() && first.offer().same_device &&
                        first.offer().transport == dist::Transport::ipc;
  const auto allocate = [this](size_t bytes) {
    return uplink_.links().keep(device_.allocate(bytes));
  };
  weights_ = in_place ? first.in().slot() : allocate(params.bytes(type));
  gradient_ = in_place ? first.out().slot() : allocate(bytes_with_factors(params, type, factors_));
}

void Worker::step(const dist::Deal& deal) {
  for (const Master& master : masters_) {
    for (const Routing::PerBucket& bucket : master.routing.buckets) {
      for (const Move& move : bucket.weights) {
        master.link->expect({weights_ + move.worker_offset, move.slot_offset, move.bytes});
      }
    }
  }
  stepper_->fetch(deal);
  for (size_t b = 0; b < buckets_; ++b) {
    wait_until([&] { return has_weights(b); });
    // Only now, so that a GPU shared with the master gets the step in one burst.
    if (b == 0) stepper_->load();
    stepper_->executor().run(static_cast<int>(b));
  }
  send_gradient();
  wait_until([this] { return stepper_->executor().can_collect(); });
  uplink_.send(dist::Kind::trailer, encode(stepper_->collect()));
}

void Worker::wait_until(const std::function<bool()>& condition) {
  uplink_.wait_until([&] {
    const std::string failure = uplink_.links().failure();
    if (!failure.empty()) throw Error(failure);
    return condition();
  });
}

bool Worker::has_weights(size_t bucket) const {
  return std::ranges::all_of(masters_, [this, bucket](const Master& master) {
    size_t later = 0;
    for (size_t b = bucket + 1; b < buckets_; ++b)
      later += master.routing.buckets[b].weights.size();
    return std::cmp_less_equal(master.link->in().missing(), later);
  });
}

void Worker::send_gradient() {
  Executor& executor = stepper_->executor();
  const auto send = [this](const Master& master, const std::vector<Move>& moves, Event& written) {
    for (const Move& move : moves) {
      master.link->send({gradient_ + move.worker_offset, move.slot_offset, move.bytes}, written);
    }
  };
  for (size_t b = buckets_; b-- > 0;) {
    Event& written = executor.gradient_ready(static_cast<int>(b));
    for (const Master& master : masters_) send(master, master.routing.buckets[b].gradient, written);
  }
  if (factors_.empty()) return;
  for (const Factors& factors : factors_) {
    for (const Factor* each : {&factors.x, &factors.dy}) {
      device_.main_queue().copy(gradient_ + each->offset, executor.address(each->value),
                                each->bytes);
    }
  }
  device_.main_queue().record(*factors_copied_);
  for (const Master& master : masters_) send(master, master.routing.factors, *factors_copied_);
}

}  // namespace

void run_worker(Uplink& uplink, const Plan& plan) {
  Worker worker(uplink, plan);
  uplink.send(dist::Kind::ready);
  while (true) worker.step(decode<dist::Deal>(uplink.next().body));
}

}  // namespace fastnet
