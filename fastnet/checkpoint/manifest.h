#pragma once

// manifest.yaml: sections of plain values, and a last line with the checksum of all before it.

#include <string>
#include <string_view>

#include "fastnet/checkpoint/record.h"
#include "fastnet/core/error.h"

namespace fastnet::checkpoint {

inline constexpr const char* kManifestFile = "manifest.yaml";
inline constexpr size_t kMaxManifestBytes = size_t{64} << 20;

// A sound checkpoint of a later release. It must not be passed over as if it were damaged.
class NewerFormat : public InputError {
 public:
  using InputError::InputError;
};

struct Manifest {
  Record top;  // the keys outside any section, but for the format version and the checksum
  Record progress;
  Record settings;
  Record input;
  Record checksums;  // by file name
};

std::string checksum_text(uint32_t checksum);  // "crc32:0badf00d"

std::string to_yaml(const Manifest& manifest);
// Appends the checksum line.
std::string seal_manifest(const std::string& body);
// Throws an InputError that starts with `origin`.
Manifest parse_manifest(std::string_view text, const std::string& origin);

}  // namespace fastnet::checkpoint
