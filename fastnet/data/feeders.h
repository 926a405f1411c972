#pragma once

// The two feeders that make_feeder() chooses between. They give the network the same input.

#include "fastnet/data/feeder.h"

namespace fastnet::data {

// Decodes every image once and keeps it on the device, in the shape `stored`: the input's, or the
// padded frame's for random crops. A batch is then only a list of samples.
std::unique_ptr<Feeder> make_resident_feeder(const Split& split, const Preprocessing& preprocessing,
                                             Shape stored, Device& device,
                                             const FeederOptions& options);

// Threads bring each batch to the device while earlier steps run.
std::unique_ptr<Feeder> make_streaming_feeder(const Split& split,
                                              const Preprocessing& preprocessing, Device& device,
                                              const FeederOptions& options);

// Throws unless the ids are the split's, and few enough for a batch.
void check_request(const Split& split, int batch_size, std::span<const uint32_t> ids);

}  // namespace fastnet::data
