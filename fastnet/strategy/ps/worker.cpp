// A worker's loop. It has no optimizer. In PyTorch's words:
//
//   while the master sends the number of a batch:
//     model.load_state_dict(the master's weights)    expect_weights()
//     loss(model(batch)).backward()                  forward_backward()
//     send each p.grad to its master                 send_gradient()
//
// Tensors travel in buckets, as in DistributedDataParallel. So the first layers run while later
// weights still arrive, and the last layers' gradients leave during the backward pass.

#include <algorithm>
#include <optional>
#include <utility>

#include "fastnet/cluster/client.h"
#include "fastnet/strategy/forward_backward.h"
#include "fastnet/strategy/ps/gradient_sum.h"
#include "fastnet/strategy/strategy.h"

namespace fastnet::training {
namespace {

// `total` stays that of the first batch, and its norm is left for the caller.
void add_stats(cluster::StepStats& total, const cluster::StepStats& part) {
  total.samples += part.samples;
  total.skipped.insert(total.skipped.end(), part.skipped.begin(), part.skipped.end());
  total.data_wait_seconds += part.data_wait_seconds;
  total.memory = part.memory;
  for (int i = 0; i < kMaxCosts; ++i) {
    Score& score = total.report.scores[i];
    score.loss += part.report.scores[i].loss;
    score.errors += part.report.scores[i].errors;
    score.top5_errors += part.report.scores[i].top5_errors;
    score.topk_errors += part.report.scores[i].topk_errors;
  }
}

class Worker {
 public:
  Worker(cluster::Client& client, const JobSpec& spec);
  // Returns once the gradient is on its way.
  cluster::StepStats step(const dist::Assignment& assignment);

 private:
  struct Master {
    dist::Link* link;
    TransferPlan transfers;
  };

  void place_buffers(const ParamLayout& params, DType type);
  void wait_until(const std::function<bool()>& condition);
  bool has_weights(size_t bucket) const;
  void expect_weights();
  void forward_backward(const dist::Assignment& assignment);  // only queues it
  cluster::StepStats wait_for_loss();
  cluster::StepStats accumulate(dist::Assignment assignment);
  void send_gradient();

  cluster::Client& client_;
  Device& device_;
  std::vector<Master> masters_;
  std::vector<Factors> factors_;  // empty unless some master takes them
  size_t buckets_ = 0;
  std::byte* weights_ = nullptr;
  std::byte* gradient_ = nullptr;
  std::unique_ptr<Event> factors_copied_;
  std::optional<GradientSum> sum_;  // under --accumulate
  std::unique_ptr<ForwardBackward> forward_backward_;
};

Worker::Worker(cluster::Client& client, const JobSpec& spec)
    : client_(client), device_(client.backend().device()), factors_copied_(device_.make_event()) {
  CompileOptions compile = compile_options(spec.options.job.compute, client.backend());
  const DType type = storage_type(compile.precision);
  const Exchange exchange = Exchange::with_workers(spec, compile.precision);
  const int bucket_count = cluster::kBucketCount.read(client.open_links());
  Program program = spec.training_program(compile.passes);
  for (int shard = 0; shard < std::ssize(exchange.shards()); ++shard) {
    dist::Link& link =
        client.links()[spec.per_node() ? spec.node_masters[dist::mpi::rank()] : shard];
    masters_.push_back({&link, exchange.transfer_plan(shard, link.offer().factors, bucket_count)});
    if (masters_.back().transfers.multiply) factors_ = find_factors(program, type);
  }
  for (const Factors& factors : factors_) {
    program.outputs.insert(program.outputs.end(), {factors.x.value, factors.dy.value});
  }
  place_buffers(program.params, type);
  if (spec.batches_per_gradient() > 1)
    sum_.emplace(client.backend(), program.params, compile.precision);
  compile.buckets = program.params.buckets(bucket_count);
  compile.weights = weights_;
  compile.gradient = gradient_;
  buckets_ = compile.buckets.size();
  forward_backward_ =
      std::make_unique<ForwardBackward>(spec, program, client.backend(), compile, client.threads());
  device_.main_queue().synchronize();
}

// Kernels work straight in the slot if it is on their own device and has their layout.
void Worker::place_buffers(const ParamLayout& params, DType type) {
  const dist::Link& first = *masters_.front().link;
  const bool in_place = masters_.size() == 1 && factors_.empty() && first.offer().same_device &&
                        first.offer().transport == dist::Transport::ipc;
  const auto allocate = [this](size_t bytes) {
    return client_.links().keep(device_.allocate(bytes));
  };
  weights_ = in_place ? first.in().slot() : allocate(params.bytes(type));
  gradient_ = in_place ? first.out().slot() : allocate(bytes_with_factors(params, type, factors_));
}

cluster::StepStats Worker::step(const dist::Assignment& assignment) {
  expect_weights();
  if (assignment.batches > 1) {
    cluster::StepStats total = accumulate(assignment);
    send_gradient();
    return total;
  }
  forward_backward(assignment);
  send_gradient();  // each bucket leaves once the backward pass has written it
  return wait_for_loss();
}

void Worker::expect_weights() {
  for (const Master& master : masters_) {
    for (const TransferPlan::PerBucket& bucket : master.transfers.buckets) {
      for (const Move& move : bucket.weights) {
        master.link->expect({weights_ + move.worker_offset, move.slot_offset, move.bytes});
      }
    }
  }
}

// Leaves the mean of several batches' gradients where one batch's would be.
cluster::StepStats Worker::accumulate(dist::Assignment assignment) {
  cluster::StepStats total{.batch = assignment.batch};
  while (true) {
    forward_backward(assignment);
    const cluster::StepStats stats = wait_for_loss();
    sum_->add(gradient_, stats.samples);
    add_stats(total, stats);
    if (--assignment.batches == 0) break;
    assignment.batch = assignment.upcoming.front();
    assignment.upcoming.erase(assignment.upcoming.begin());
  }
  total.report.squared_norm = sum_->take_mean(gradient_, total.samples);  // and waits for it
  return total;
}

void Worker::forward_backward(const dist::Assignment& assignment) {
  forward_backward_->fetch(assignment);
  for (size_t b = 0; b < buckets_; ++b) {
    wait_until([&] { return has_weights(b); });
    // Only now, so that a GPU shared with the master gets the step in one burst.
    if (b == 0) forward_backward_->load();
    forward_backward_->executor().run(static_cast<int>(b));
  }
}

cluster::StepStats Worker::wait_for_loss() {
  wait_until([this] { return forward_backward_->executor().can_collect(); });
  return forward_backward_->collect();
}

void Worker::wait_until(const std::function<bool()>& condition) {
  client_.wait_until([&] {
    const std::string failure = client_.links().failure();
    if (!failure.empty()) throw Error(failure);
    return condition();
  });
}

bool Worker::has_weights(size_t bucket) const {
  return std::ranges::all_of(masters_, [this, bucket](const Master& master) {
    size_t later = 0;
    for (size_t b = bucket + 1; b < buckets_; ++b)
      later += master.transfers.buckets[b].weights.size();
    return std::cmp_less_equal(master.link->in().missing(), later);
  });
}

void Worker::send_gradient() {
  Executor& executor = forward_backward_->executor();
  const auto send = [this](const Master& master, const std::vector<Move>& moves, Event& written) {
    for (const Move& move : moves) {
      master.link->send({gradient_ + move.worker_offset, move.slot_offset, move.bytes}, written);
    }
  };
  for (size_t b = buckets_; b-- > 0;) {
    Event& written = executor.gradient_ready(static_cast<int>(b));
    for (const Master& master : masters_)
      send(master, master.transfers.buckets[b].gradient, written);
  }
  if (factors_.empty()) return;
  for (const Factors& factors : factors_) {
    for (const Factor* each : {&factors.x, &factors.dy}) {
      device_.main_queue().copy(gradient_ + each->offset, executor.address(each->value),
                                each->bytes);
    }
  }
  device_.main_queue().record(*factors_copied_);
  for (const Master& master : masters_) send(master, master.transfers.factors, *factors_copied_);
}

// Under --masters per-node, work comes from the node's master, and only the shutdown from rank 0.
[[noreturn]] void serve_node(cluster::Client& client, Worker& worker, int master) {
  dist::Channel channel(master, dist::mpi::Tag::node);
  channel.send(cluster::kReady.kind, cluster::encode(cluster::Empty{}));
  while (true) {
    std::optional<dist::Message> message;
    client.wait_until([&] { return (message = channel.receive()) || client.shutdown_requested(); });
    if (!message) throw cluster::Client::Shutdown{};  // NOLINT(hicpp-exception-baseclass)
    const cluster::StepStats stats = worker.step(cluster::kAssignment.read(*message));
    channel.send(cluster::kStepStats.kind, cluster::encode(stats));
  }
}

}  // namespace

void run_worker(cluster::Client& client, const JobSpec& spec) {
  Worker worker(client, spec);
  if (spec.per_node()) serve_node(client, worker, spec.node_masters[dist::mpi::rank()]);
  client.send(cluster::kReady);
  while (true) client.send(cluster::kStepStats, worker.step(client.receive(cluster::kAssignment)));
}

}  // namespace fastnet::training
