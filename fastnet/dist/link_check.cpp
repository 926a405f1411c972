#include "fastnet/dist/link_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace fastnet::dist {
namespace {

// Past MPI's eager limit, so that it takes the path that weights will.
constexpr size_t kPatternBytes = size_t{256} << 10;

}  // namespace

LinkCheck::LinkCheck(Device& device, Links& links, const Offer& offer)
    : link_(links[offer.master == mpi::rank() ? offer.worker : offer.master]),
      is_master_(offer.master == mpi::rank()),
      pattern_(std::min({kPatternBytes, offer.weights_bytes, offer.gradient_bytes})),
      queue_(device.make_queue()),
      ready_(device.make_event()) {
  const size_t bytes = pattern_.size();
  if (bytes == 0) return;
  if (!is_master_) {
    echo_ = links.keep(device.allocate(bytes));  // MPI may remember its address
    link_.expect({echo_, 0, bytes});
    return;
  }
  for (size_t i = 0; i < bytes; ++i) pattern_[i] = static_cast<uint8_t>(1 + i % 251);
  queue_->copy(link_.out().slot(), pattern_.data(), bytes);
  queue_->synchronize();
  link_.expect({link_.in().slot(), 0, bytes});
  link_.send({link_.out().slot(), 0, bytes}, *ready_);
}

std::optional<std::string> LinkCheck::poll() {
  if (pattern_.empty() || !link_.failure().empty()) return "";
  if (echo_ != nullptr && link_.in().missing() == 0) {
    link_.send({std::exchange(echo_, nullptr), 0, pattern_.size()}, *ready_);
  }
  if (!link_.settled()) return std::nullopt;
  return is_master_ ? compare() : "";
}

std::string LinkCheck::compare() {
  std::vector<uint8_t> returned(pattern_.size());
  queue_->copy(returned.data(), link_.in().slot(), returned.size());
  // Kernels never write the padding between tensors, so it must be zero again.
  queue_->zero(link_.in().slot(), returned.size());
  queue_->zero(link_.out().slot(), returned.size());
  queue_->synchronize();
  if (returned == pattern_) return "";
  return fmt::format(
      "a test pattern came back changed from rank {}; if copies between GPUs move nothing, turn "
      "off the IOMMU or PCIe ACS",
      link_.offer().worker);
}

}  // namespace fastnet::dist
