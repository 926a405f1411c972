#pragma once

// The bodies of the messages between ranks, which all run the same program.

#include <cstdint>
#include <string>
#include <vector>

#include "fastnet/core/batch.h"
#include "fastnet/core/bytes.h"
#include "fastnet/dist/server.h"
#include "fastnet/dist/transport.h"

namespace fastnet {

// What a rank uses, in bytes.
struct MemoryUse {
  int64_t host = 0;
  int64_t device = 0;  // at its peak
};

// Follows a gradient, which is not applied until this has come too.
struct Trailer {
  int64_t batch = 0;
  int64_t samples = 0;
  StepReport report;
  std::vector<uint32_t> skipped;  // the ids of damaged images
  double data_wait_seconds = 0;
  MemoryUse memory;
};

struct Failure {
  bool bad_input = false;
  std::string text;
};

// For bodies that are plain bytes.
template <class T>
std::string encode(const T& value) {
  ByteWriter writer;
  writer.put(value);
  return writer.bytes();
}
template <class T>
T decode(const std::string& body) {
  return ByteReader(body, "a message").get<T>();
}

std::string encode(const dist::RankInfo& info);
std::string encode(const dist::Deal& deal);
std::string encode(const Trailer& trailer);
std::string encode(const Failure& failure);
template <>
dist::RankInfo decode(const std::string& body);
template <>
dist::Deal decode(const std::string& body);
template <>
Trailer decode(const std::string& body);
template <>
Failure decode(const std::string& body);

}  // namespace fastnet
