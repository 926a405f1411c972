#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/graph/backend.h"
#include "fastnet/optim/algorithm.h"
#include "fastnet/optim/rule.h"

namespace fastnet::optim {

// How much has gone into a gradient, or into a sum of them.
struct Tally {
  int64_t steps = 0;
  int64_t samples = 0;  // a gradient that is not finite has none
};

// What an optimizer remembers besides its buffers. Plain bytes.
struct History {
  double average_norm = 0;   // a moving average of the clipped gradient norm
  int64_t gap_updates = 0;   // see Dana
  int64_t merged_steps = 0;  // steps that have shared an earlier step's update
  Tally round;               // what waits in the sum for the next update
};

// Holds the fp32 weights and the optimizers' state on a device, and emits their updates.
class Optimizer {
 public:
  using Part = optim::Part;

  // All buffers start as zeros. If `params` is a shard, `whole` is the network's, so that all
  // shards keep the same buffers.
  Optimizer(Backend& backend, ParamLayout params, Precision precision, const Policy& policy,
            int workers, int64_t planned_steps, const ParamLayout* whole = nullptr);

  const Policy& policy() const { return policy_; }
  const ParamLayout& params() const { return params_; }
  float* weights() const { return weights_; }
  // The weights, which have no prefix, and then the state.
  std::vector<Part> parts() const { return buffers_.parts(); }
  History& history() { return *history_; }
  // How many have been made, once the run has this many steps.
  int64_t updates(int64_t step) const {
    return step - history_->merged_steps - history_->round.steps;
  }
  // In the latest update. Nothing before the first.
  std::optional<double> learning_rate(const ParamInfo& param) const;

  // The update that takes the run from `step` to `step + batches`. The caller adds the gradient,
  // its norm and the working copy, and applies every bucket before the next call.
  Update begin_update(int worker, int64_t step, int64_t batches = 1);
  void apply(const Update& update, Bucket bucket, Queue& queue);
  // Takes note of an applied gradient, for clipping the later ones.
  void observe(float squared_norm);

  // A round is several gradients that make one update; see Policy::sums(). They are added in fp32,
  // each times its samples, so a short batch counts for no more than it holds.
  void accumulate(const void* gradient, float scale, Tally tally, Queue& queue);
  bool clips() const { return policy_.clip_norm > 0 || policy_.clip_ratio > 0; }
  float round_squared_norm(Queue& queue);  // of this shard of the round's mean; blocks
  // Updates with the round's mean. `step` is the run's steps, those of the round included.
  void end_round(int worker, int64_t step, float squared_norm, Queue& queue);

  // Queues the making of a working copy, unless `working` is the weights themselves.
  void publish(void* working, Queue& queue);
  // The same for a worker, which gets the weights as they will be when its gradient is applied.
  void publish_forecast(void* working, Queue& queue);
  // Queues a note that the worker has got the present weights by other means than an update.
  void mark_seen(int worker, Queue& queue);

 private:
  double clip_norm() const;

  ParamLayout params_;
  DType compute_type_;
  Policy policy_;
  std::optional<Position> latest_;
  int64_t planned_steps_;
  std::unique_ptr<History> history_ = std::make_unique<History>();
  std::unique_ptr<Updater> updater_;
  Buffers buffers_;
  float* weights_;
  std::map<Method::Kind, std::shared_ptr<Algorithm>> algorithms_;
  std::vector<UpdateCoefficients> coefficients_;

  float* sum_ = nullptr;          // this and the next two are for rounds
  Buffer mean_;                   // in the compute type
  Buffer norm_;                   // one float
  float* last_update_ = nullptr;  // for the forecast
};

}  // namespace fastnet::optim
