#pragma once

#include <span>
#include <vector>

#include "fastnet/optim/optimizer.h"
#include "fastnet/strategy/ps/connections.h"
#include "fastnet/strategy/ps/remote_shards.h"

namespace fastnet::training {

// A run's weights and optimizer state as rank 0 sees them, whether it holds them all, shares them
// with shard servers, or has a replica on every rank. A `part` numbers one of Optimizer::parts().
class Parameters {
 public:
  // Also sends the other ranks the job spec.
  Parameters(const JobSpec& spec, cluster::Coordinator& coordinator, Backend& backend,
             Precision precision);

  optim::Optimizer& optimizer() { return optimizer_; }  // of rank 0's shard
  const optim::Optimizer& optimizer() const { return optimizer_; }
  const Exchange& exchange() const { return exchange_; }
  RemoteShards& remote_shards() { return remote_shards_; }

  int64_t whole_size(size_t part) const;
  // Before the loop is made: set() each part that is not zeros, and then begin().
  void set(size_t part, const std::vector<float>& whole);
  void begin(const optim::History& history);

  // Puts a part together from rank 0's shard and the shard servers'. Any thread may call it.
  std::vector<float> join(size_t part, std::span<const float> own,
                          const RemoteShards::Parts& others) const;

 private:
  const JobSpec& spec_;
  cluster::Coordinator& coordinator_;
  Device& device_;
  Exchange exchange_;
  RemoteShards remote_shards_;
  optim::Optimizer optimizer_;
};

optim::Optimizer make_optimizer(const JobSpec& spec, const ParamLayout& params, Backend& backend,
                                Precision precision);
// The other end of Parameters::set() and begin().
void receive_parameters(cluster::Client& client, optim::Optimizer& optimizer);

}  // namespace fastnet::training
