#pragma once

#include <string>
#include <string_view>

namespace fastnet::report {

// Text that shows as itself, between tags and in a quoted attribute alike.
std::string escape_html(std::string_view text);

std::string base64(std::string_view bytes);

}  // namespace fastnet::report
