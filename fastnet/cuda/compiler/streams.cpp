#include "fastnet/cuda/compiler/streams.h"

#include <algorithm>
#include <set>

namespace fastnet::cuda {
namespace {

struct Access {
  const std::byte* begin;
  const std::byte* end;
  bool writes;
};

// By address, not by tensor, because tensors share the arena.
std::vector<Access> accesses(const Launch& launch, const Lowering& lowering,
                             std::span<void* const> addresses) {
  std::vector<Access> result;
  const auto add = [&](Value value, bool writes) {
    const auto* begin = static_cast<const std::byte*>(addresses[value.id]);
    result.push_back({begin, begin + lowering.bytes(value), writes});
  };
  for (const Value value : launch.reads) add(value, false);
  for (const Value value : launch.writes) add(value, true);
  return result;
}

bool conflict(const std::vector<Access>& first, const std::vector<Access>& second) {
  return std::ranges::any_of(first, [&](const Access& a) {
    return std::ranges::any_of(second, [&](const Access& b) {
      return (a.writes || b.writes) && a.begin < b.end && b.begin < a.end;
    });
  });
}

}  // namespace

Streams::Streams(GpuDevice& device) {
  streams_[0] = device.main_queue().stream();
  for (int lane = 1; lane < kLanes; ++lane) {
    streams_[lane] = owned_.emplace_back(make_stream(Priority::low)).get();
  }
}

Schedule::Schedule(std::vector<Launch> launches, const Lowering& lowering,
                   std::span<void* const> addresses)
    : start_(make_event()) {
  std::vector<std::vector<Access>> touched;
  for (Launch& launch : launches) {
    touched.push_back(accesses(launch, lowering, addresses));
    Entry entry{.launch = std::move(launch)};
    // A lane runs in order, so its latest conflicting entry stands for the earlier ones.
    std::set<Lane> settled{entry.launch.lane};
    for (size_t i = entries_.size(); i-- > 0;) {
      const Lane lane = entries_[i].launch.lane;
      if (settled.contains(lane) || !conflict(touched[i], touched.back())) continue;
      settled.insert(lane);
      entry.waits.push_back(i);
      if (!entries_[i].done) entries_[i].done = make_event();
    }
    entries_.push_back(std::move(entry));
  }

  std::set<Lane> ended{Lane::main};
  for (size_t i = entries_.size(); i-- > 0;) {
    if (!ended.insert(entries_[i].launch.lane).second) continue;
    side_ends_.push_back(i);
    if (!entries_[i].done) entries_[i].done = make_event();
  }
}

void Schedule::enqueue(const Streams& streams, Context context) const {
  if (!side_ends_.empty()) FASTNET_CUDA(cudaEventRecord(start_.get(), streams[Lane::main]));
  for (const size_t i : side_ends_) {
    FASTNET_CUDA(cudaStreamWaitEvent(streams[entries_[i].launch.lane], start_.get()));
  }
  for (const auto& [launch, waits, done] : entries_) {
    const NvtxRange range(launch.name.c_str());
    context.stream = streams[launch.lane];
    for (const size_t i : waits)
      FASTNET_CUDA(cudaStreamWaitEvent(context.stream, entries_[i].done.get()));
    launch.run(context);
    check(cudaGetLastError(), launch.name.c_str());
    if (done) FASTNET_CUDA(cudaEventRecord(done.get(), context.stream));
  }
  for (const size_t i : side_ends_) {
    FASTNET_CUDA(cudaStreamWaitEvent(streams[Lane::main], entries_[i].done.get()));
  }
}

}  // namespace fastnet::cuda
