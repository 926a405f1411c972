#include "fastnet/dist/link.h"

#include <algorithm>

#include "fastnet/dist/waiting.h"

namespace fastnet::dist {
namespace {

// Small enough that copies and messages overlap, and large enough to hide their latency.
constexpr size_t kStagedChunkBytes = size_t{2} << 20;

// The master owns shared memory, so a worker that dies takes none with it.
Route make_route(Device& device, Offer& offer, Link::End end, bool for_weights) {
  const bool master = end == Link::End::master;
  const size_t bytes = for_weights ? offer.weights_bytes : offer.gradient_bytes;
  MemoryHandle& handle = for_weights ? offer.weights : offer.gradient;
  Route route{.peer = master ? offer.worker : offer.master,
              .notice_only = offer.transport == Transport::ipc};
  if (master && route.notice_only) {
    SharedBuffer shared = device.allocate_shared(bytes);
    route.slot = std::move(shared.buffer);
    handle = shared.handle;
  } else if (master) {
    route.slot = device.allocate(bytes);
  } else if (route.notice_only) {
    route.slot = device.map(handle, bytes);
  }
  if (offer.transport == Transport::host) {
    route.pinned = device.allocate_pinned(bytes);
    route.chunk_bytes = kStagedChunkBytes;
  }
  if (offer.chunk_bytes > 0) route.chunk_bytes = offer.chunk_bytes;
  return route;
}

}  // namespace

Link::Link(Device& device, const Offer& offer, End end)
    : offer_(offer),
      out_(device, make_route(device, offer_, end, end == End::master)),
      in_(device, make_route(device, offer_, end, end == End::worker)) {}

void Link::expect(Piece piece) {
  try {
    in_.expect(piece);
  } catch (const PeerLost& lost) {
    failure_ = lost.what();
  }
}

void Link::poll() {
  constexpr double kFrozenSeconds = 2;
  under_way_ = false;
  if (!failure_.empty()) return;
  const size_t moved_before = moved_bytes();
  try {
    out_.poll();
    in_.poll();
  } catch (const PeerLost& lost) {
    failure_ = lost.what();
    return;
  }
  const bool active = out_.under_way() || in_.under_way();
  if (!active || moved_bytes() != moved_before) stalled_since_ = 0;
  if (!active) return;
  if (stalled_since_ == 0) stalled_since_ = now_seconds();
  under_way_ = now_seconds() - stalled_since_ < kFrozenSeconds;
}

std::string Links::open(Device& device, Offer& offer) {
  const bool master = offer.master == mpi::rank();
  const int peer = master ? offer.worker : offer.master;
  links_.erase(peer);
  try {
    auto link =
        std::make_unique<Link>(device, offer, master ? Link::End::master : Link::End::worker);
    offer = link->offer();
    links_[peer] = std::move(link);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Link* Links::find(int peer) const { return links_.contains(peer) ? &(*this)[peer] : nullptr; }

bool Links::poll() {
  const size_t before = bytes_in() + bytes_out();
  for (const auto& [peer, link] : links_) link->poll();
  return bytes_in() + bytes_out() != before;
}

bool Links::under_way() const {
  return std::ranges::any_of(links_, [](const auto& entry) { return entry.second->under_way(); });
}

bool Links::all_sent() const {
  return std::ranges::all_of(links_, [](const auto& entry) {
    return entry.second->out().idle() || !entry.second->failure().empty();
  });
}

bool Links::all_settled() const {
  return std::ranges::all_of(links_, [](const auto& entry) {
    return entry.second->settled() || !entry.second->failure().empty();
  });
}

std::string Links::failure() const {
  for (const auto& [peer, link] : links_) {
    if (!link->failure().empty()) return link->failure();
  }
  return "";
}

size_t Links::bytes_in() const {
  size_t bytes = 0;
  for (const auto& [peer, link] : links_) bytes += link->in().moved_bytes();
  return bytes;
}

size_t Links::bytes_out() const {
  size_t bytes = 0;
  for (const auto& [peer, link] : links_) bytes += link->out().moved_bytes();
  return bytes;
}

}  // namespace fastnet::dist
