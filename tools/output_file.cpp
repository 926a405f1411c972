#include "tools/output_file.h"

#include <fmt/core.h>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"

namespace fastnet::tools {

void check_output_file(const std::string& path, const std::string& extension,
                       const std::string& argument) {
  if (is_directory(path) || !is_directory(parent_directory(path))) {
    throw InputError(fmt::format(
        "{}: cannot be written; for {}, name a file in a folder that exists", path, argument));
  }
  if (is_file(path) && !path.ends_with(extension)) {
    throw InputError(fmt::format("{}: exists and does not end in {}; for {}, name a new file", path,
                                 extension, argument));
  }
}

}  // namespace fastnet::tools
