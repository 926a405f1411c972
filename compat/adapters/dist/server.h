#pragma once

namespace fastnet::dist {

inline const Deal* last_deal(const Actions& actions) {
  return actions.empty() ? nullptr : std::get_if<Deal>(&actions.back());
}

}  // namespace fastnet::dist
