#include "fastnet/net/plugin.h"

#include <dlfcn.h>
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"
#include "fastnet/net/registrations.h"
#include "fastnet/net/registry.h"

namespace fastnet {
namespace {

constexpr std::string_view kRebuild = "rebuild it against this fastnet with fastnet_add_layer";

struct Outcome {
  std::vector<std::string> layer_types;
  std::string problem;
};

// The dynamic loader crashes on a library that was cut short, as by a failed copy.
bool is_cut_short(std::string_view bytes) {
  Elf64_Ehdr header{};
  if (!bytes.starts_with(ELFMAG) || bytes.size() < sizeof(header)) return false;
  std::memcpy(&header, bytes.data(), sizeof(header));
  return header.e_shoff + size_t{header.e_shnum} * header.e_shentsize > bytes.size();
}

Outcome judge(std::span<const LayerRegistration> added, const std::vector<std::string>& known) {
  if (added.empty()) return {.problem = "registers no layer; use FASTNET_REGISTER_LAYER in it"};
  Outcome outcome;
  for (const auto& [version, type, built_in] : added) {
    if (version != kLayerApiVersion) {
      return {.problem =
                  fmt::format("was built for layer API version {}, but this is version {}; {}",
                              version, kLayerApiVersion, kRebuild)};
    }
    if (type == nullptr) {
      return {.problem = fmt::format("was built with another version's headers; {}", kRebuild)};
    }
    if (std::ranges::count(known, type->name) +
            std::ranges::count(outcome.layer_types, type->name) >
        0) {
      return {.problem = fmt::format("registers the layer type \"{}\", which exists; rename it",
                                     type->name)};
    }
    outcome.layer_types.emplace_back(type->name);
  }
  return outcome;
}

Outcome open_library(const std::string& path) {
  std::vector<LayerRegistration>& all = layer_registrations();
  const size_t before = all.size();
  std::vector<std::string> known;
  for (const LayerRegistration& each : all) {
    if (each.type != nullptr && !each.yields()) known.emplace_back(each.type->name);
  }
  // Given no slash, dlopen would search the library path. The library is never closed, since
  // networks and programs point into it.
  const std::string exact = path.find('/') == std::string::npos ? "./" + path : path;
  if (dlopen(exact.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message per thread.
    return {.problem = fmt::format("cannot be loaded ({}); {}", dlerror(), kRebuild)};
  }
  Outcome outcome = judge(std::span(all).subspan(before), known);
  if (!outcome.problem.empty()) all.resize(before);
  return outcome;
}

}  // namespace

Plugin load_plugin(const std::string& path) {
  if (!is_file(path)) {
    throw InputError(path + ": there is no such plug-in; give --plugin the path of a .so file");
  }
  const MappedFile file(path);
  if (is_cut_short(file.bytes())) {
    throw InputError(path + ": the plug-in is cut short; copy or build it again");
  }
  const uint64_t fingerprint = mix(0, file.bytes());
  static std::map<uint64_t, Outcome> outcomes;  // a library registers its layers only once
  if (!outcomes.contains(fingerprint)) outcomes[fingerprint] = open_library(path);
  const Outcome& outcome = outcomes[fingerprint];
  if (!outcome.problem.empty()) throw InputError(path + ": the plug-in " + outcome.problem);
  return {path, fingerprint, outcome.layer_types};
}

std::vector<uint64_t> load_plugins(const std::vector<std::string>& paths) {
  std::vector<uint64_t> fingerprints;
  fingerprints.reserve(paths.size());
  for (const std::string& path : paths) fingerprints.push_back(load_plugin(path).fingerprint);
  std::ranges::sort(fingerprints);
  return fingerprints;
}

}  // namespace fastnet
