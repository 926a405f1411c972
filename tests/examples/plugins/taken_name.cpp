// Claims a built-in type's name.

#include "fastnet/net/registry.h"

static constexpr fastnet::LayerType kConv{.name = "conv"};
[[maybe_unused]] static const bool kConvRegistered =
    fastnet_register_layer(fastnet::kLayerApiVersion, fastnet::kLayerApiLayout, &kConv);
