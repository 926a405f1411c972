#include <cmath>
#include <tuple>

#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/safetensors.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/core/bytes.h"
#include "tests/checkpoint/example.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"
#include "tests/support/mutate.h"
#include "tests/support/paths.h"
#include "tests/support/temp_dir.h"

namespace fastnet::test {
namespace {

using namespace checkpoint;

void check_is_example(const Checkpoint& read) {
  const Checkpoint saved = example(7);
  CHECK(read.step == 7);
  CHECK(read.classes == saved.classes);
  CHECK(read.net == saved.net);
  CHECK(read.layer_params == saved.layer_params);
  CHECK(read.weights == saved.weights);
  CHECK(read.state == saved.state);
  CHECK(read.progress.fields() == saved.progress.fields());
  CHECK(read.settings.fields() == saved.settings.fields());
  const auto members = [](const Preprocessing& p) {
    return std::tie(p.input, p.frame, p.padding, p.augmentation, p.normalization.mean,
                    p.normalization.scale, p.test_views);
  };
  CHECK((members(read.preprocessing) == members(saved.preprocessing)));
}

std::string safetensors_refusal(const std::string& header, size_t value_bytes) {
  ByteWriter out;
  out.put_text(header);
  return message_of(
      [&] { parse_safetensors(out.bytes() + std::string(value_bytes, '\0'), "file"); });
}

TEST_CASE("a checkpoint comes back as it was saved") {
  const TempDir dir;
  write_step(dir.path(), example(7));
  check_is_example(load(dir.path()).checkpoint);
  const Tensors state = parse_safetensors(dir.read(kStateFile), "state");
  CHECK(state.back() == NamedTensor{"input.mean", {2, 1, 2}, {1, 3, 2, 4}});
}

TEST_CASE("a checkpoint of format version 1 opens") {
  check_is_example(load(source_dir() + "/tests/checkpoint/fixtures/version-1").checkpoint);
}

TEST_CASE("a manifest keeps each value's type and every byte of text") {
  Manifest manifest;
  manifest.settings.set("null", {}).set("true", true).set("whole", INT64_MIN).set("real", 3.0);
  manifest.settings.set("small", 1e-300).set("third", 1.0 / 3).set("infinite", -HUGE_VAL);
  manifest.settings.set("ids", std::vector<int64_t>{1, 2})
      .set("rates", std::vector<double>{1, 0.5});
  std::vector<std::string> texts{"",     "12",           "true",    "~",
                                 "null", "a: b # c\n\"", "café 猫", "Latin-1 \xe9"};
  for (int byte = 0; byte < 256; ++byte) texts.emplace_back(1, static_cast<char>(byte));
  manifest.settings.set("texts", texts).set("none", std::vector<int64_t>());
  const Record read = parse_manifest(to_yaml(manifest), "m").settings;
  CHECK(read.texts("texts") == texts);
  CHECK(read.fields() == manifest.settings.fields());
  CHECK(read.texts("none").empty());
  CHECK_FALSE(read.has("null"));
  CHECK(message_of([&] { read.integer("real"); }) == "m: settings: \"real\" is not a whole number");
  CHECK_THAT(message_of([&] { read.text("absent"); }), ContainsSubstring("\"absent\" is missing"));
}

TEST_CASE("a record is one line of valid JSON") {
  Record record;
  record.set("step", 1).set("loss", std::nan("")).set("name", "a\"\n\xff").set("step", 2);
  CHECK(record.json() == R"({"step":2,"loss":null,"name":"a\"\n�"})");
}

TEST_CASE("parameters are saved channel first, and a mismatch is named") {
  const ParamInfo filter{.name = "conv.weight", .dims = {1, 2, 1, 2}, .row = {2, 1, 2}};
  const ParamInfo average{.name = "norm.mean", .dims = {1}, .is_state = true};
  const ParamLayout layout({filter, average});
  std::vector<float> flat(layout.size());
  std::ranges::copy(std::vector<float>{1, 2, 3, 4}, flat.begin());
  Tensors tensors;
  append_params(tensors, layout, std::span(flat).first(layout.trained_size()), "v.");
  CHECK(tensors == Tensors{{"v.conv.weight", {1, 2, 1, 2}, {1, 3, 2, 4}}});

  std::vector<float> restored(layout.size());
  CHECK(restore_params(tensors, layout, restored, "v.") ==
        std::vector<std::string>{"v.norm.mean is not in the file"});
  CHECK(restored == flat);
  tensors[0].dims = {4};
  CHECK(restore_params(tensors, layout, restored, "v.")[0] ==
        "v.conv.weight is 1x2x1x2 here but 4 in the file");
}

TEST_CASE("a safetensors header cannot ask for more than the file holds") {
  const auto tensor = [](const char* name, const char* shape, const char* offsets,
                         const char* type = "F32") {
    return std::string("\"") + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape +
           ",\"data_offsets\":" + offsets + "}";
  };
  const auto refused = [](const std::string& body, const char* cause) {
    CHECK_THAT(safetensors_refusal("{" + body + "}", 4), ContainsSubstring(cause));
  };
  refused(tensor("a", "[1]", "[0,4]"), "nothing was thrown");
  refused(tensor("a", "[1000000000000]", "[0,4000000000000]"), "cut off");
  refused(tensor("a", "[4294967296,4294967296]", "[0,0]"), "too large");
  refused(tensor("a", "[-1]", "[0,4]"), "no valid \"shape\"");
  refused(tensor("a", "[2]", "[0,4]"), "does not fit");
  refused(tensor("a", "[2]", "[0,4]", "F16"), "not F32");
  refused(tensor("a", "[1]", "[0,4]") + "," + tensor("b", "[1]", "[0,4]"), "does not start where");
  refused("\"a\":" + std::string(100000, '['), "nested too deeply");
  refused("", "goes on past");
}

TEST_CASE("mangled files with sound checksums get an InputError at worst") {
  const TempDir dir;
  write_step(dir.path(), example(7));
  const std::string manifest = dir.read(kManifestFile);
  const std::string body = manifest.substr(0, manifest.rfind("checksum: "));
  int refused = 0;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    try {
      if (seed % 2 == 0) {
        parse_safetensors(mutate(dir.read(kWeightsFile), random), "weights");
      } else {
        dir.write(kManifestFile, seal_manifest(mutate(body, random)));
        read_step(dir.path());
      }
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(refused > 500);
}

}  // namespace
}  // namespace fastnet::test
