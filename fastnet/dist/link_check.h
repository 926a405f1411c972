#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/dist/link.h"

namespace fastnet::dist {

// Sends a pattern over a new link and back. With an IOMMU in the way, copies between two GPUs can
// succeed and move nothing, which no status shows. Both ends make one.
class LinkCheck {
 public:
  LinkCheck(Device& device, Links& links, const Offer& offer);

  // Call it after Links::poll(). Once the check has ended, gives why the link is of no use, or an
  // empty text. Only the master's end can tell; a peer that is lost is noticed elsewhere.
  std::optional<std::string> poll();

 private:
  std::string compare();

  Link& link_;
  bool is_master_;
  std::vector<uint8_t> pattern_;
  std::byte* echo_ = nullptr;  // the worker's own copy, until it is on its way back
  std::unique_ptr<Queue> queue_;
  std::unique_ptr<Event> ready_;
};

}  // namespace fastnet::dist
