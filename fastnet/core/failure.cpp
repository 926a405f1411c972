#include "fastnet/core/failure.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <new>
#include <system_error>

#include "fastnet/core/format.h"

namespace fastnet {
namespace {

std::string address_space_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return "";
  return fmt::format(", or raise `ulimit -v` from {}",
                     human_bytes(static_cast<double>(limit.rlim_cur)));
}

}  // namespace

std::string explain(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return fmt::format(
        "out of host memory ({}); lower --batch-size, --resident-mb or --data-threads, or start "
        "fewer ranks on this host{}",
        error.what(), address_space_limit());
  }
  const auto* refusal = dynamic_cast<const std::system_error*>(&error);
  if (refusal != nullptr && refusal->code() == std::errc::resource_unavailable_try_again) {
    return fmt::format(
        "cannot start another thread, for lack of memory for its stack or past `ulimit -u`; lower "
        "--threads or --data-threads{}",
        address_space_limit());
  }
  return error.what();
}

}  // namespace fastnet
