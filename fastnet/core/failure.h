#pragma once

#include <exception>
#include <string>

namespace fastnet {

// What to tell the user. That is what(), except where the system has run out of memory or threads
// and the standard library's words name neither that nor a remedy.
std::string explain(const std::exception& error);

}  // namespace fastnet
