#include "fastnet/train/moving_average.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "fastnet/core/upload.h"

namespace fastnet::training {
namespace {

constexpr const char* kRawPrefix = "raw.";

// Each weight changes places with the state's tensor `from` + its name, which is renamed.
void exchange_weights(checkpoint::Checkpoint& checkpoint, const std::string& from,
                      const std::string& to) {
  std::map<std::string, checkpoint::NamedTensor*> state;
  for (checkpoint::NamedTensor& tensor : checkpoint.state) state[tensor.name] = &tensor;
  for (checkpoint::NamedTensor& weight : checkpoint.weights) {
    checkpoint::NamedTensor* const other = state[from + weight.name];
    if (other == nullptr || other->dims != weight.dims) continue;
    other->name = to + weight.name;
    other->values.swap(weight.values);
  }
}

size_t average_part(const optim::Optimizer& optimizer) {
  const std::vector<optim::Part> parts = optimizer.parts();
  return std::ranges::find(parts, optim::kAveragePrefix, &optim::Part::prefix) - parts.begin();
}

}  // namespace

void put_average_first(checkpoint::Checkpoint& checkpoint) {
  exchange_weights(checkpoint, optim::kAveragePrefix, kRawPrefix);
}

void put_raw_weights_first(checkpoint::Checkpoint& checkpoint) {
  exchange_weights(checkpoint, kRawPrefix, optim::kAveragePrefix);
}

AveragedWeights::AveragedWeights(const JobSpec& spec, Parameters& parameters, Backend& backend,
                                 Precision precision)
    : parameters_(parameters),
      device_(backend.device()),
      part_(average_part(parameters.optimizer())),
      publisher_(backend.make_updater(spec.network.params(), precision)),
      working_copy_(device_.allocate(spec.network.params().bytes(storage_type(precision)))) {
  if (spec.masters() > 1) joined_ = device_.allocate(spec.network.params().bytes(DType::f32));
}

void AveragedWeights::refresh() {
  Queue& queue = device_.main_queue();
  const optim::Part own = parameters_.optimizer().parts().at(part_);
  if (joined_.data() == nullptr) return publisher_->publish(own.data, working_copy_.data(), queue);

  std::vector<float> values(own.size);
  queue.copy(values.data(), own.data, values.size() * sizeof(float));
  queue.synchronize();
  upload(device_, joined_.as<float>(),
         parameters_.join(part_, values, parameters_.remote_shards().fetch(part_ + 1)));
  publisher_->publish(joined_.as<float>(), working_copy_.data(), queue);
}

}  // namespace fastnet::training
