// Stands in for writer.cpp where the ONNX library is missing.

#include "fastnet/core/error.h"
#include "fastnet/onnx/net.h"

namespace fastnet::onnx {

std::string serialize(const Net& /*net*/) {
  throw Error(
      "this fastnet was built without ONNX; install libonnx-dev and libprotobuf-dev, and rebuild");
}

}  // namespace fastnet::onnx
