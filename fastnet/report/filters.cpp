#include "fastnet/report/filters.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "fastnet/data/encode_png.h"
#include "fastnet/net/drawing.h"
#include "fastnet/report/html.h"

namespace fastnet::report {
namespace {

// Zero is grey, and the largest weight black or white. Three channels are colours; of any other
// number it shows the first.
std::string filter_png(std::span<const float> filter, Shape shape) {
  const int stride = shape.channels == 3 ? 1 : shape.channels;
  float largest = 0;
  for (size_t i = 0; i < filter.size(); i += stride)
    largest = std::max(largest, std::abs(filter[i]));
  std::vector<uint8_t> pixels;
  for (size_t i = 0; i < filter.size(); i += stride) {
    pixels.push_back(
        static_cast<uint8_t>(128 + (largest > 0 ? std::lround(filter[i] / largest * 127) : 0)));
  }
  return data::encode_png({pixels.data(), {shape.channels / stride, shape.height, shape.width}});
}

}  // namespace

std::string draw_filters(const Network& network, std::span<const float> weights) {
  const Program program = network.program(Mode::test, 1);
  const auto first = std::ranges::find_if(
      program.ops, [](const Op& op) { return op.is<op::Conv>() || op.is<op::Dense>(); });
  if (first == program.ops.end()) return "<p>The network has no convolution or dense layer.</p>\n";
  const ParamInfo& param = program.params.params()[program[first->inputs[1]].param];

  constexpr int64_t kMostFilters = 128;
  constexpr int64_t kMostPixels = 1 << 20;  // a dense layer's filters are as large as its input
  const int64_t count =
      std::min({param.rows, kMostFilters, 1 + kMostPixels / param.row.positions()});
  const bool whole = param.row.channels == 1 || param.row.channels == 3;
  std::string html = fmt::format(
      "<p>{}{} filters of {} in <code>{}</code>{}. Each has its own scale, on which grey is "
      "zero.</p>\n"
      "<div class=\"filters\">",
      count < param.rows ? fmt::format("The first {} of ", count) : "", with_commas(param.rows),
      to_string(param.row), escape_html(first->layer), whole ? "" : ", first channel only");
  for (int64_t k = 0; k < count; ++k) {
    const auto filter = weights.subspan(param.offset + k * param.row.size(), param.row.size());
    html +=
        fmt::format(R"(<img alt="filter {0}" title="filter {0}" src="data:image/png;base64,{1}">)",
                    k, base64(filter_png(filter, param.row)));
  }
  return html + "</div>\n";
}

}  // namespace fastnet::report
