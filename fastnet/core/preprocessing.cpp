#include "fastnet/core/preprocessing.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "fastnet/core/bytes.h"
#include "fastnet/core/error.h"

namespace fastnet {

std::string to_string(Augmentation::Crop crop) {
  switch (crop) {
    case Augmentation::Crop::random: return "random";
    case Augmentation::Crop::resized: return "resized";
    default: return "centre";
  }
}

Augmentation::Crop parse_crop(const std::string& name) {
  if (name == "centre" || name == "center") return Augmentation::Crop::centre;
  if (name == "random") return Augmentation::Crop::random;
  if (name == "resized") return Augmentation::Crop::resized;
  throw InputError("there is no crop \"" + name + "\"; choose centre, random or resized");
}

namespace augment {
namespace {

// Numbers between commas, or none at all if the text is anything else.
template <class T>
std::vector<T> numbers_in(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream in(text);
  std::vector<T> numbers;
  while (!(in >> std::ws).eof()) {
    if (!(in >> numbers.emplace_back())) return {};
  }
  return numbers;
}

}  // namespace

Augmentation::Policy parse_policy(const std::string& name) {
  if (name == "none") return Augmentation::Policy::none;
  if (name == "trivial") return Augmentation::Policy::trivial;
  if (name == "rand") return Augmentation::Policy::rand;
  throw InputError(fmt::format("must be trivial, rand or none, not \"{}\"", name));
}

Augmentation::Interval parse_interval(const std::string& text, double most) {
  const std::vector<double> ends = numbers_in<double>(text);
  if (ends.size() == 2 && ends[0] > 0 && ends[0] <= ends[1] && ends[1] <= most) {
    return {ends[0], ends[1]};
  }
  throw InputError(
      fmt::format("must be LOW,HIGH with 0 < LOW <= HIGH <= {}, not \"{}\"", most, text));
}

std::vector<int> parse_train_sizes(const std::string& text) {
  std::vector<int> sizes = numbers_in<int>(text);
  if (sizes.empty() || sizes.front() < 1 || sizes.back() > kMaxInputSide ||
      !std::ranges::is_sorted(sizes)) {
    throw InputError(fmt::format(
        "must be a side in pixels, or several that grow, as in 128,160,176; not \"{}\"", text));
  }
  return sizes;
}

int parse_test_views(const std::string& text) {
  if (text == "1" || text == "2" || text == "6") return std::stoi(text);
  throw InputError(fmt::format("must be 1, 2 or 6, not \"{}\"; --multiview gives ten", text));
}

Shape with_short_side(Shape shape, int side) {
  const int64_t shorter = std::min(shape.height, shape.width);
  const auto scaled = [&](int64_t length) {
    return static_cast<int>((length * side + shorter / 2) / shorter);
  };
  return {shape.channels, scaled(shape.height), scaled(shape.width)};
}

Shape resized_frame(Shape input, int resize) {
  const Shape frame = with_short_side(input, resize);
  if (resize >= std::min(input.height, input.width) && is_input_shape(frame)) return frame;
  throw InputError(fmt::format(
      "resize is {}, but the input {} is cropped from images of that side; give a little more than "
      "the input's, such as {}",
      resize, to_string(input), std::min(input.height, input.width) * 8 / 7));
}

}  // namespace augment

namespace {

// Field by field, since the bytes between them hold anything. A new field stops this compiling.
template <class Settings, class Visit>
void for_each_field(Settings& augmentation, Visit visit) {
  auto& [crop, mirror, alternate, vflip, reflect, area, aspect, policy, ops, magnitude, jitter, hue,
         erase, mixup, cutmix] = augmentation;
  [&](auto&... fields) { (visit(fields), ...); }(crop, mirror, alternate, vflip, reflect, area,
                                                 aspect, policy, ops, magnitude, jitter, hue, erase,
                                                 mixup, cutmix);
}

Augmentation read_augmentation(ByteReader& in) {
  Augmentation augmentation;
  for_each_field(augmentation, [&]<class Field>(Field& field) { field = in.get<Field>(); });
  return augmentation;
}

}  // namespace

std::string serialize(const Preprocessing& preprocessing) {
  ByteWriter out;
  out.put(preprocessing.input);
  out.put(preprocessing.frame);
  out.put(preprocessing.padding);
  for_each_field(preprocessing.augmentation, [&](const auto& field) { out.put(field); });
  out.put_list(preprocessing.normalization.mean);
  out.put_list(preprocessing.normalization.scale);
  out.put(preprocessing.test_views);
  return out.bytes();
}

Preprocessing deserialize_preprocessing(const std::string& bytes) {
  ByteReader in(bytes, "the preprocessing sent by another rank");
  return {.input = in.get<Shape>(),
          .frame = in.get<Shape>(),
          .padding = in.get<int>(),
          .augmentation = read_augmentation(in),
          .normalization = {in.get_list<float>(), in.get_list<float>()},
          .test_views = in.get<int>()};
}

}  // namespace fastnet
