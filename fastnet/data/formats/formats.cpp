#include "fastnet/data/formats/formats.h"

#include <fmt/core.h>

#include "fastnet/data/sources.h"

namespace fastnet::data {

std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

void set_mean(DataSet& data, const std::vector<double>& planes, Shape shape,
              const std::string& origin) {
  const auto is_pixel = [](double value) { return value >= 0 && value <= 255; };
  if (std::ssize(planes) != shape.size() || !std::ranges::all_of(planes, is_pixel)) {
    throw InputError(fmt::format("{}: its mean image must have {} values from 0 to 255", origin,
                                 to_string(shape)));
  }
  data.mean_shape = shape;
  data.mean.resize(planes.size());
  interleave(std::vector<float>(planes.begin(), planes.end()).data(), shape, data.mean.data());
}

}  // namespace fastnet::data
