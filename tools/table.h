#pragma once

#include <string>
#include <vector>

namespace fastnet::tools {

// Lines the cells up in columns. The first `text_columns` are flush left, the rest flush right.
std::string format_table(const std::vector<std::vector<std::string>>& rows, size_t text_columns);

}  // namespace fastnet::tools
