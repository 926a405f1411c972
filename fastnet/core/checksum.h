#pragma once

#include <cstdint>
#include <string_view>

namespace fastnet {

// The CRC-32 of zlib and gzip. To go on from earlier bytes, pass their checksum.
uint32_t checksum(std::string_view bytes, uint32_t earlier = 0);

}  // namespace fastnet
