// Registers as a plug-in built for another version of the API would.

#include <cstdint>

extern "C" bool fastnet_register_layer(int api_version, uint64_t api_layout,
                                       const void* type) noexcept;

[[maybe_unused]] static const bool kRegistered = fastnet_register_layer(999, 0, nullptr);
