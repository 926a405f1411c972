#include "fastnet/core/preprocessing.h"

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

std::string serialize(const Preprocessing& preprocessing) {
  ByteWriter out;
  out.put(preprocessing.input);
  out.put(preprocessing.frame);
  out.put(preprocessing.padding);
  out.put(preprocessing.augmentation.crop);
  out.put(preprocessing.augmentation.mirror);
  out.put_list(preprocessing.normalization.mean);
  out.put_list(preprocessing.normalization.scale);
  return out.bytes();
}

Preprocessing deserialize_preprocessing(const std::string& bytes) {
  ByteReader in(bytes, "the preprocessing sent by another rank");
  return {.input = in.get<Shape>(),
          .frame = in.get<Shape>(),
          .padding = in.get<int>(),
          .augmentation = {in.get<Augmentation::Crop>(), in.get<bool>()},
          .normalization = {in.get_list<float>(), in.get_list<float>()}};
}

}  // namespace fastnet
