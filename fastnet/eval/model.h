#pragma once

#include <string>
#include <vector>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/eval/evaluator.h"
#include "fastnet/runtime/backends.h"

namespace fastnet::evaluation {

// The network that a checkpoint holds. Its plug-ins must have been loaded.
Network saved_network(const checkpoint::Loaded& loaded);
NetworkSource saved_source(const checkpoint::Loaded& loaded);
// How its run read 16-bit, floating-point and transparent images.
data::PixelRules saved_pixel_rules(const checkpoint::Checkpoint& saved);
// Its flat buffer. Throws an InputError unless every parameter is there.
std::vector<float> saved_weights(const checkpoint::Loaded& loaded, const ParamLayout& params);

// The layers whose outputs are a network's features. Throws an InputError if it has no fc layer.
std::vector<std::string> inputs_of_last_fc(const Network& network);

// A trained network on a device, ready to look at images as it did in training.
class LoadedModel {
 public:
  // Loads `plugins` first, and logs the damaged checkpoints that were passed over.
  LoadedModel(const checkpoint::Loaded& loaded, const ComputeOptions& compute,
              const std::vector<std::string>& plugins = {});

  const Network& network() const { return network_; }

  // The split's labels must be in the checkpoint's class order, and it must outlive the evaluator.
  Evaluator evaluator(const data::Split& split, int batch_size = 128, bool multiview = false,
                      const std::vector<std::string>& keep = {}) const;

 private:
  Network network_;
  Preprocessing preprocessing_;
  OpenedBackend opened_;
  CompileOptions compile_;
  Buffer working_;
};

}  // namespace fastnet::evaluation
