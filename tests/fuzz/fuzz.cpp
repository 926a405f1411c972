// libFuzzer targets for the readers that we wrote. $FASTNET_FUZZ names one. A reader may refuse
// its input with an InputError; any other exception, a crash or a sanitizer's report is a fault.

#include <cstdlib>
#include <cstring>
#include <map>

#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/safetensors.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/core/checksum.h"
#include "fastnet/core/file.h"
#include "fastnet/data/decode/decode.h"
#include "fastnet/data/formats/array_data.h"
#include "fastnet/data/formats/idx.h"
#include "fastnet/data/formats/pickle.h"
#include "fastnet/data/packed.h"
#include "fastnet/data/packed_layout.h"
#include "fastnet/data/summary.h"
#include "fastnet/net/network.h"
#include "tests/checkpoint/example.h"
#include "tests/support/errors.h"
#include "tests/support/temp_dir.h"

namespace fastnet::test {
namespace {

const TempDir& scratch() {
  static const TempDir kDir;
  return kDir;
}

void fuzz_cfg(const std::string& bytes) {
  // A form feed parts the network from its layer-params file.
  const size_t end = bytes.find('\f');
  NetworkSource source{.layers = {"net.cfg", bytes.substr(0, end)}};
  if (end != std::string::npos) source.params = {"params.cfg", bytes.substr(end + 1)};
  Network(source, {.input = {3, 32, 32}, .classes = 10}).program(Mode::train, 2);
}

void read_last(const data::Split& split) {
  data::Image image;
  split.images->read(split.size - 1, {}, image);
}

void fuzz_idx(const std::string& bytes) { data::read_idx(scratch().write("idx", bytes)); }

void fuzz_npy(const std::string& bytes) {
  const data::NumpyArray array = data::parse_npy(bytes, "npy");
  if (array.size() > 0) array[array.size() - 1];
  // The array serves as images and as labels, beside a sound partner of its length.
  if (array.dims().empty() || array.dims()[0] > 1000) return;
  const int64_t count = array.dims()[0];
  const std::string zeros(count, '\0');
  const data::StoredArray fuzzed{"npy", nullptr, array};
  const data::StoredArray plain{"zeros", nullptr, {"|u1", {count, 1, 1}, false, zeros, "zeros"}};
  message_of([&] { data::array_data({plain, fuzzed}, {}, {}); });
  read_last(data::array_data({fuzzed, plain}, {}, {}).train);
}

void fuzz_npz(const std::string& bytes) {
  read_last(data::open_data(scratch().write("set.npz", bytes)).train);
}

// The text serves as a table of targets, and as Tiny ImageNet's annotations.
void fuzz_csv(const std::string& bytes) {
  [[maybe_unused]] static const bool kWritten = [] {
    for (const char* name : {"train/a/0.pgm", "train/b/1.pgm", "val/images/2.pgm"})
      scratch().write(std::string("set/") + name, "P2 1 1 9 5");
    return true;
  }();
  const std::string path = scratch().write("set/val/val_annotations.txt", bytes);
  message_of([&] { data::open_data(scratch() / "set"); });
  rename_path(path, scratch() / "set/table.txt");
  message_of([&] { data::open_data(scratch() / "set/table.txt", {.target = "*"}); });
  data::describe(data::open_data(scratch() / "set/table.txt"));
}

void fuzz_pickle(const std::string& bytes) {
  const data::Pickle pickle(bytes, "pickle");
  for (const char* key : {"bytes", "columns", "numbers"}) message_of([&] { pickle.numbers(key); });
  message_of([&] { pickle.texts("names"); });
  pickle.table("table");
}

void fuzz_image(const std::string& bytes) {
  data::Image image;
  data::decode_image(bytes, "image", {}, image);
  data::ordinary_jpeg_shape(bytes);
}

// Checksums are mended here and below, or nothing would get past them.
void fuzz_packed(const std::string& bytes) {
  std::string mended = bytes;
  data::PackHeader header;
  if (bytes.size() < data::kPackMagic.size() + sizeof(header)) return;
  std::memcpy(&header, &bytes[data::kPackMagic.size()], sizeof(header));
  header.index_checksum = checksum(bytes.substr(std::min(header.index_offset, bytes.size())));
  std::memcpy(&mended[data::kPackMagic.size()], &header, sizeof(header));
  const data::DataSet data = data::open_data(scratch().write("packed", mended));
  read_last(data.train);
  read_last(data.test);
}

void fuzz_manifest(const std::string& bytes) {
  [[maybe_unused]] static const bool kWritten = [] {
    checkpoint::write_step(scratch().path(), example(7));
    return true;
  }();
  scratch().write(checkpoint::kManifestFile,
                  checkpoint::seal_manifest(bytes.substr(0, bytes.rfind("checksum: "))));
  checkpoint::read_step(scratch().path());
}

void fuzz_safetensors(const std::string& bytes) { checkpoint::parse_safetensors(bytes, "file"); }

using Target = void (*)(const std::string&);

Target chosen_target() {
  const std::map<std::string, Target> targets{
      {"cfg", fuzz_cfg},           {"idx", fuzz_idx},
      {"npy", fuzz_npy},           {"pickle", fuzz_pickle},
      {"npz", fuzz_npz},           {"csv", fuzz_csv},
      {"image", fuzz_image},       {"packed", fuzz_packed},
      {"manifest", fuzz_manifest}, {"safetensors", fuzz_safetensors},
  };
  const char* name = std::getenv("FASTNET_FUZZ");
  if (name == nullptr || !targets.contains(name)) throw Error("FASTNET_FUZZ must name a target");
  return targets.at(name);
}

}  // namespace
}  // namespace fastnet::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto kTarget = fastnet::test::chosen_target();
  fastnet::test::message_of([&] { kTarget({data, data + size}); });
  return 0;
}
