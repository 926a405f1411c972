#pragma once

#include <string>

namespace fastnet::tools {

// Throws an InputError unless a file can be written at `path`. One that is there already must end
// in `extension`, so that a slip on the command line cannot replace a checkpoint or a data set.
void check_output_file(const std::string& path, const std::string& extension,
                       const std::string& argument);

}  // namespace fastnet::tools
