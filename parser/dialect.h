#pragma once

namespace fastnet {

// The trainer that a .cfg file was written for.
enum class Dialect { fastnet, cuda_convnet, cuda_convnet2 };

}  // namespace fastnet
