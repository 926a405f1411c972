#include "fastnet/strategy/ps/test_weights.h"

#include <vector>

#include "fastnet/core/upload.h"

namespace fastnet::training {

const void* TestWeights::allocate() {
  Device& device = setup_.backend.device();
  const ParamLayout& params = setup_.spec.network.params();
  const DType type = storage_type(setup_.compile.precision);
  const void* weights = setup_.parameters.optimizer().weights();
  if (setup_.spec.masters() > 1) {
    joined_ = device.allocate(params.bytes(DType::f32));
    weights = joined_.data();
  }
  if (type == DType::f32) return weights;
  publisher_ = setup_.backend.make_updater(params, setup_.compile.precision);
  working_ = device.allocate(params.bytes(type));
  return working_.data();
}

void TestWeights::refresh() {
  Device& device = setup_.backend.device();
  Queue& queue = device.main_queue();
  const optim::Optimizer& optimizer = setup_.parameters.optimizer();
  const float* weights = optimizer.weights();
  if (setup_.spec.masters() > 1) {
    std::vector<float> own(optimizer.params().size());
    queue.copy(own.data(), weights, own.size() * sizeof(float));
    queue.synchronize();
    upload(device, joined_.as<float>(),
           setup_.parameters.join(0, own, setup_.parameters.remote_shards().fetch(1)));
    weights = joined_.as<float>();
  }
  if (publisher_) publisher_->publish(weights, working_.data(), queue);
}

}  // namespace fastnet::training
