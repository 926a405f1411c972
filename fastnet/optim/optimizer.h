#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fastnet/graph/backend.h"
#include "fastnet/optim/rule.h"

namespace fastnet::optim {

// What an optimizer remembers besides its buffers.
struct History {
  double usual_norm = 0;    // a running mean of the clipped gradient norm
  int64_t gap_updates = 0;  // how many have gone into the mean square
};

// Holds the fp32 weights and the rule's state on a device, and emits their updates.
class Optimizer {
 public:
  // A flat buffer that resuming needs. A checkpoint names its tensors `prefix` + parameter.
  struct Part {
    std::string prefix;
    float* data = nullptr;
    int64_t size = 0;
  };

  // All buffers start as zeros.
  Optimizer(Backend& backend, ParamLayout params, Precision precision, const Policy& policy,
            int workers, int64_t planned_steps);

  const Policy& policy() const { return policy_; }
  const ParamLayout& params() const { return params_; }
  float* weights() const { return weights_.as<float>(); }
  // The weights, which have no prefix, and then the rule's state.
  std::vector<Part> parts() const;
  History& history() { return history_; }

  // The update of one step. The caller adds the gradient, its norm and the working copy, and
  // applies every bucket before the next call.
  Update begin_update(int worker, int64_t step);
  void apply(const Update& update, Bucket bucket, Queue& queue);
  // Takes note of an applied gradient, for clipping the later ones.
  void observe(float squared_norm);

  // Queues the making of a working copy, unless `working` is the weights themselves.
  void publish(void* working, Queue& queue);
  // Queues a note that the worker has got the present weights by other means than an update.
  void mark_seen(int worker, Queue& queue);

 private:
  double clip_norm() const;

  ParamLayout params_;
  std::optional<Method> adamw_;
  Policy policy_;
  int64_t planned_steps_;
  History history_;
  std::unique_ptr<Updater> updater_;
  std::vector<UpdateCoefficients> coefficients_;
  Buffer weights_;
  std::vector<Buffer> velocities_;  // one, or one for each worker
  std::vector<Buffer> seen_;        // gap-aware: one for each worker
  Buffer mean_square_;              // gap-aware, and AdamW
};

}  // namespace fastnet::optim
