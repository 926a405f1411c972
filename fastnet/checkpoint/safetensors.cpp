#include "fastnet/checkpoint/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "fastnet/core/bfloat16.h"
#include "fastnet/core/bytes.h"
#include "fastnet/core/portable.h"

namespace fastnet::checkpoint {
namespace {

using Json = nlohmann::json;

template <class T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

float from_half(const char* bytes) {
  const int bits = load<uint16_t>(bytes);
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  if (exponent == 31) return NAN;
  const float size =
      std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : 1024 + fraction), exponent - 25);
  return bits >> 15 == 0 ? size : -size;
}

struct ElementType {
  std::string_view name;
  size_t bytes = 0;
  float (*convert)(const char*) = nullptr;  // null for whole numbers
};

constexpr std::array<ElementType, 10> kElementTypes{
    {{"F32", 4, load<float>},
     {"F64", 8, [](const char* p) { return static_cast<float>(load<double>(p)); }},
     {"F16", 2, from_half},
     {"BF16", 2, [](const char* p) { return bfloat16::to_float(load<uint16_t>(p)); }},
     {"I64", 8},
     {"I32", 4},
     {"I16", 2},
     {"I8", 1},
     {"U8", 1},
     {"BOOL", 1}}};

struct Entry {
  NamedTensor tensor;
  uint64_t begin = 0;
  uint64_t end = 0;
  ElementType type;
};

Entry parse_entry(const std::string& name, const Json& json, const std::string& origin,
                  std::span<const ElementType> types) {
  const auto fail = [&](const std::string& cause) {
    throw InputError(fmt::format("{}: tensor \"{}\" {}", origin, name, cause));
  };
  const auto counts = [&](const char* key) {
    const auto list = json.find(key);
    const auto is_count = [](const Json& value) {
      return value.is_number_unsigned() && value.get<int64_t>() >= 0;
    };
    if (list == json.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), is_count)) {
      fail(fmt::format("has no valid \"{}\"", key));
    }
    return list->get<std::vector<int64_t>>();
  };
  const std::vector<int64_t> offsets = counts("data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) fail("has no valid \"data_offsets\"");
  const auto type = std::ranges::find_if(types, [&](const ElementType& known) {
    return json.contains("dtype") && json["dtype"] == known.name;
  });
  if (type == types.end()) fail("is not F32; save it as float32");

  Entry entry{{name, counts("shape")},
              static_cast<uint64_t>(offsets[0]),
              static_cast<uint64_t>(offsets[1]),
              *type};
  uint64_t bytes = type->bytes;
  for (const int64_t size : entry.tensor.dims) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) fail("is too large");
  }
  if (bytes != entry.end - entry.begin) fail("has a shape that does not fit its offsets");
  return entry;
}

Json parse_header(std::string_view text, const std::string& origin) {
  const auto refuse_nesting = [&](int depth, Json::parse_event_t, const Json&) {
    if (depth > 3) throw InputError(origin + ": its header is nested too deeply");
    return true;
  };
  Json header = Json::parse(text, refuse_nesting, /*allow_exceptions=*/false);
  if (!header.is_object()) throw InputError(origin + ": its header is not a JSON object");
  header.erase("__metadata__");
  return header;
}

std::vector<float> read_values(std::string_view bytes, const ElementType& type) {
  std::vector<float> values(bytes.size() / type.bytes);
  if (type.name == "F32") {
    std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
  } else {
    for (size_t i = 0; i < values.size(); ++i) values[i] = type.convert(&bytes[i * type.bytes]);
  }
  return values;
}

Tensors parse_tensors(std::string_view bytes, const std::string& origin,
                      std::span<const ElementType> types) {
  ByteReader in(bytes, origin);
  const auto header_bytes = in.get<uint64_t>();
  if (header_bytes > kMaxSafetensorsHeaderBytes) {
    throw InputError(
        fmt::format("{}: is not a safetensors file, or its header is past the limit "
                    "of {} MiB",
                    origin, kMaxSafetensorsHeaderBytes >> 20));
  }
  const Json header = parse_header(in.take(header_bytes), origin);
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    entries.push_back(parse_entry(item.key(), item.value(), origin, types));
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });

  // Values may not overlap, so the tensors take at most twice the memory of the file.
  Tensors tensors;
  uint64_t offset = 0;
  for (Entry& entry : entries) {
    if (entry.begin != offset) {
      throw InputError(fmt::format("{}: tensor \"{}\" does not start where the one before ends",
                                   origin, entry.tensor.name));
    }
    const std::string_view values = in.take(entry.end - entry.begin);
    offset = entry.end;
    if (entry.type.convert == nullptr) continue;
    entry.tensor.values = read_values(values, entry.type);
    tensors.push_back(std::move(entry.tensor));
  }
  if (!in.rest().empty()) throw InputError(origin + ": goes on past its last tensor");
  return tensors;
}

}  // namespace

void write_safetensors(const std::vector<const NamedTensor*>& tensors,
                       const std::function<void(std::string_view)>& write) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const NamedTensor* tensor : tensors) {
    if (header.contains(tensor->name)) throw Error("two tensors are named " + tensor->name);
    const size_t end = offset + tensor->values.size() * sizeof(float);
    header[tensor->name] = {
        {"dtype", "F32"}, {"shape", tensor->dims}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    throw Error("a layer's name is not UTF-8, as safetensors needs; rename the layer");
  }
  text.resize(round_up<size_t>(text.size(), 8), ' ');  // aligns the values
  ByteWriter out;
  out.put_text(text);
  write(out.bytes());
  for (const NamedTensor* tensor : tensors) {
    write({reinterpret_cast<const char*>(tensor->values.data()),
           tensor->values.size() * sizeof(float)});
  }
}

Tensors parse_safetensors(std::string_view bytes, const std::string& origin) {
  return parse_tensors(bytes, origin, std::span(kElementTypes).first(1));
}

Tensors parse_foreign_safetensors(std::string_view bytes, const std::string& origin) {
  return parse_tensors(bytes, origin, kElementTypes);
}

}  // namespace fastnet::checkpoint
