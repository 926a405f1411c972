#include "fastnet/core/checksum.h"

#include <zlib.h>

namespace fastnet {

uint32_t checksum(std::string_view bytes, uint32_t earlier) {
  if (bytes.empty()) return earlier;  // zlib would take a null pointer as a call to start afresh
  return crc32_z(earlier, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace fastnet
