#pragma once

// Loaders that change another loader's batches, on the device.

#include <functional>
#include <memory>

#include "fastnet/data/data_loader.h"

namespace fastnet::data {

// Does all of the augmentation that comes after the crop.
std::unique_ptr<DataLoader> make_augmenting_loader(std::unique_ptr<DataLoader> source,
                                                   const Preprocessing& preprocessing,
                                                   Device& device, const LoaderOptions& options);

// Scales the inputs of `source`, which have the shape `full`, down to the shape of their epoch.
std::unique_ptr<DataLoader> make_scaling_loader(std::unique_ptr<DataLoader> source, Shape full,
                                                std::function<Shape(int64_t epoch)> shape_in,
                                                Device& device, const LoaderOptions& options);

}  // namespace fastnet::data
