#pragma once

namespace fastnet::log {

inline void start() { start(dist::launcher_seat().launched); }

}  // namespace fastnet::log
