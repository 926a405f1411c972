#pragma once

#include <string>

#include "fastnet/net/network.h"

namespace fastnet {

// The network in Graphviz's language, with shapes, parameter counts and a colour per kind of layer.
std::string draw_dot(const Network& network);
// The same, laid out by Graphviz's `dot` program. Throws an Error if that is not installed.
std::string draw_svg(const Network& network);

// "62,378,344"
std::string with_commas(int64_t number);
// With control characters as spaces, so that a layer's name cannot break a table or a drawing.
std::string printable(std::string text);

}  // namespace fastnet
