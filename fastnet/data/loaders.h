#pragma once

// The loaders of images, which make_data_loader() adds the targets to. Both give the network the
// same input.

#include "fastnet/data/data_loader.h"

namespace fastnet::data {

// Chooses between the two.
std::unique_ptr<DataLoader> make_image_loader(const Split& split,
                                              const Preprocessing& preprocessing, Device& device,
                                              const LoaderOptions& options);

// Decodes every image once and keeps it on the device, in the shape `stored`: the input's, or the
// padded frame's for random crops. A batch is then only a list of samples.
std::unique_ptr<DataLoader> make_resident_loader(const Split& split,
                                                 const Preprocessing& preprocessing, Shape stored,
                                                 Device& device, const LoaderOptions& options);

// Threads bring each batch to the device while earlier steps run.
std::unique_ptr<DataLoader> make_streaming_loader(const Split& split,
                                                  const Preprocessing& preprocessing,
                                                  Device& device, const LoaderOptions& options);

// Throws unless the ids are the split's, and few enough for a batch.
void check_request(const Split& split, int batch_size, std::span<const uint32_t> ids);

}  // namespace fastnet::data
