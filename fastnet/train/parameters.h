#pragma once

#include <span>
#include <vector>

#include "fastnet/optim/optimizer.h"
#include "fastnet/train/keepers.h"
#include "fastnet/train/wiring.h"

namespace fastnet {

// A run's weights and optimizer state as rank 0 sees them, whether it holds them all, shares them
// with keepers, or has a replica on every rank. A `part` numbers one of Optimizer::parts().
class Parameters {
 public:
  // Also tells the other ranks the plan.
  Parameters(const Plan& plan, Crew& crew, Precision precision);

  optim::Optimizer& optimizer() { return optimizer_; }  // of rank 0's shard
  const optim::Optimizer& optimizer() const { return optimizer_; }
  const Exchange& exchange() const { return exchange_; }
  Keepers& keepers() { return keepers_; }

  int64_t whole_size(size_t part) const;
  // Before the loop is made: set() each part that is not zeros, and then begin().
  void set(size_t part, const std::vector<float>& whole);
  void begin(const optim::History& history);

  // Puts a part together from rank 0's shard and the keepers'. Any thread may call it.
  std::vector<float> join(size_t part, std::span<const float> own,
                          const Keepers::Parts& others) const;

 private:
  const Plan& plan_;
  Crew& crew_;
  Exchange exchange_;
  Keepers keepers_;
  optim::Optimizer optimizer_;
};

optim::Optimizer make_optimizer(const Plan& plan, const ParamLayout& params, Backend& backend,
                                Precision precision);
// The other end of Parameters::set() and begin().
void receive_parameters(Uplink& uplink, optim::Optimizer& optimizer);
// Blocks.
void upload(Device& device, float* to, std::span<const float> values);

}  // namespace fastnet
