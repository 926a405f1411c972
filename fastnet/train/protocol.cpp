#include "fastnet/train/protocol.h"

namespace fastnet {

std::string encode(const dist::RankInfo& info) {
  ByteWriter out;
  out.put_text(info.host);
  out.put(info.pid);
  out.put_text(info.gpu_uuid);
  out.put_text(info.device);
  out.put(info.cuda_aware);
  out.put_text(info.affinity);
  out.put(info.cores);
  out.put(info.pinned);
  return out.bytes();
}

template <>
dist::RankInfo decode(const std::string& body) {
  ByteReader in(body, "a greeting");
  return {.host = std::string(in.get_text()),
          .pid = in.get<int64_t>(),
          .gpu_uuid = std::string(in.get_text()),
          .device = std::string(in.get_text()),
          .cuda_aware = in.get<bool>(),
          .affinity = std::string(in.get_text()),
          .cores = in.get<int>(),
          .pinned = in.get<bool>()};
}

std::string encode(const dist::Deal& deal) {
  ByteWriter out;
  out.put(deal.batch);
  out.put_list(deal.upcoming);
  out.put(deal.step);
  return out.bytes();
}

template <>
dist::Deal decode(const std::string& body) {
  ByteReader in(body, "a batch");
  return {
      .batch = in.get<int64_t>(), .upcoming = in.get_list<int64_t>(), .step = in.get<int64_t>()};
}

std::string encode(const Trailer& trailer) {
  ByteWriter out;
  out.put(trailer.batch);
  out.put(trailer.samples);
  out.put(trailer.report);
  out.put_list(trailer.skipped);
  out.put(trailer.data_wait_seconds);
  out.put(trailer.memory);

  return out.bytes();
}

template <>
Trailer decode(const std::string& body) {
  ByteReader in(body, "a trailer");
  return {.batch = in.get<int64_t>(),
          .samples = in.get<int64_t>(),
          .report = in.get<StepReport>(),
          .skipped = in.get_list<uint32_t>(),
          .data_wait_seconds = in.get<double>(),
          .memory = in.get<MemoryUse>()};
}

std::string encode(const Failure& failure) { return encode(failure.bad_input) + failure.text; }

template <>
Failure decode(const std::string& body) {
  ByteReader in(body, "a failure");
  return {.bad_input = in.get<bool>(), .text = std::string(in.rest())};
}

}  // namespace fastnet
