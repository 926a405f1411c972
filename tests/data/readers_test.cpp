// Pickles, packed files and images, sound and damaged.

#include <cstdlib>
#include <functional>

#include "fastnet/core/file.h"
#include "fastnet/data/decode/decode.h"
#include "fastnet/data/formats/idx.h"
#include "fastnet/data/formats/pickle.h"
#include "fastnet/data/packed.h"
#include "fastnet/data/resample.h"
#include "tests/data/samples.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"
#include "tests/support/mutate.h"
#include "tests/support/paths.h"

namespace fastnet::test {
namespace {

data::Image decode(const std::string& bytes, Shape enough = data::kFullSize) {
  data::Image image;
  data::decode_image(bytes, "file", enough, image);
  return image;
}

// Scales the whole image to the expected one's size and channels.
int largest_difference(const data::Image& image, const data::NumpyArray& expected) {
  const Shape shape =
      data::checked_shape(expected.dims()[2], expected.dims()[0], expected.dims()[1], "expected");
  std::vector<uint8_t> pixels(shape.size());
  data::resample(image.view(),
                 {{0, image.shape.height, shape.height}, {0, image.shape.width, shape.width}},
                 shape, pixels.data());
  int largest = 0;
  for (size_t i = 0; i < pixels.size(); ++i)
    largest = std::max(largest, std::abs(pixels[i] - expected.bytes()[i]));
  return largest;
}

TEST_CASE("every kind of image decodes to Pillow's pixels") {
  const data::Pickle pillow(fixture("images/pillow.pickle"), "pillow.pickle");
  REQUIRE(pillow.texts("names").size() == 42);
  for (const std::string& name : pillow.texts("names")) {
    CAPTURE(name);
    const data::Image image = decode(fixture("images/" + name));
    CHECK(image.shape.height == pillow.array(name).dims()[0]);
    CHECK(image.shape.width == pillow.array(name).dims()[1]);
    CHECK(largest_difference(image, pillow.array(name)) == 0);
  }
  const data::Image image = decode(fixture("images/png-inside.JPEG"));
  CHECK(largest_difference(image, pillow.array("luma")) == 0);
  // Pillow rounds between its two passes.
  CHECK(largest_difference(image, pillow.array("shrunk")) <= 1);
  CHECK(largest_difference(image, pillow.array("enlarged")) <= 1);
}

TEST_CASE("a JPEG is decoded at the smallest scale that is enough") {
  CHECK(decode(fixture("images/baseline.jpg"), {3, 7, 7}).shape == Shape{3, 13, 19});
  CHECK(decode(fixture("images/baseline.jpg"), {3, 6, 9}).shape == Shape{3, 7, 10});
  CHECK(decode(fixture("images/turned-6.jpg"), {3, 9, 6}).shape == Shape{3, 10, 7});
  CHECK(decode(fixture("images/baseline.jpg"), {3, 1, 1}).shape == Shape{3, 2, 3});
}

TEST_CASE("an image that is cut off anywhere in its pixels is damaged") {
  for (const char* name : {"baseline.jpg", "progressive.jpg", "alpha.png"}) {
    const std::string bytes = fixture(std::string("images/") + name);
    const size_t stats = name[0] == 'a' ? 12 : 2;
    for (size_t size = 0; size < bytes.size() - stats; ++size) {
      CAPTURE(name, size);
      REQUIRE_THROWS_AS(decode(bytes.substr(0, size)), data::DamagedImage);
    }
  }
  const std::string jpeg = fixture("images/baseline.jpg");
  CHECK(decode(jpeg.substr(0, jpeg.size() - 2)).pixels == decode(jpeg).pixels);
  CHECK(message_of([] { decode(""); }) == "file: is empty");
  for (const char* name : {"lossy.webp", "lzw.tif", "alpha.tif", "colour.bmp", "colour.ppm"}) {
    const std::string bytes = fixture(std::string("images/") + name);
    for (size_t size = 0; size < bytes.size() * 3 / 4; size += 7) {
      CAPTURE(name, size);
      REQUIRE_THROWS_AS(decode(bytes.substr(0, size)), data::DamagedImage);
    }
  }
}

TEST_CASE("a file of another format is named for what it is") {
  const auto refusal = [](const std::string& bytes) { return message_of([&] { decode(bytes); }); };
  CHECK_THAT(refusal("....ftypheic"), ContainsSubstring("is in the HEIC format"));
  CHECK_THAT(refusal("<!DOCTYPE html>"), ContainsSubstring("failed download"));
  CHECK_THAT(refusal(fixture("images/frames.gif").substr(0, 99)),
             ContainsSubstring("is a GIF file that is damaged"));
  CHECK_THAT(refusal("words"), ContainsSubstring("is neither a JPEG nor a PNG image"));
}

TEST_CASE("PNM is read as text too, with comments and any largest value") {
  CHECK(decode("P1 # bits\n3 1\n010").pixels == std::vector<uint8_t>{255, 0, 255});
  CHECK(decode("P2\r\n3 1\r\n15\r\n0 5 15\r\n").pixels == std::vector<uint8_t>{0, 85, 255});
  CHECK(decode("P3 1 1 1023 0 512 1023").pixels == std::vector<uint8_t>{0, 128, 255});
}

TEST_CASE("an image past the pixel limit is refused from its header") {
  std::string jpeg = fixture("images/baseline.jpg");
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  CHECK(message_of([&] { decode(jpeg); }) ==
        "file: has 60000x60000 pixels, past the limit of 134217728");

  const auto patched = [](const char* name,
                          const std::vector<std::pair<size_t, std::string>>& edits) {
    std::string bytes = fixture(std::string("images/") + name);
    for (const auto& [at, text] : edits) bytes.replace(at, text.size(), text);
    return bytes;
  };
  const std::string side = "\xff\x3f";  // 16,383
  for (const std::string& bytes :
       {patched("colour.bmp", {{18, side}, {22, side}}), patched("frames.gif", {{6, side + side}}),
        patched("alpha.tif", {{18, side}, {30, side}}), patched("lossy.webp", {{26, side + side}}),
        std::string("P5 16383 16383 255 ")}) {
    CAPTURE(bytes.substr(0, 2));
    CHECK(message_of([&] { decode(bytes); }) ==
          "file: has 16383x16383 pixels, past the limit of 134217728");
  }
}

TEST_CASE("pickles of every protocol are read, from Python 2 and 3") {
  for (const char* name : {"2-0", "2-1", "2-2", "3-0", "3-2", "3-3", "3-4", "3-5"}) {
    CAPTURE(name);
    const data::Pickle pickle(fixture(std::string("pickles/python") + name), name);
    const data::NumpyArray bytes = pickle.array("bytes");
    CHECK(bytes.dims() == std::vector<int64_t>{8, 32});
    CHECK_FALSE(bytes.column_major());
    for (int i = 0; i < 256; ++i) REQUIRE(bytes[i] == i);
    CHECK(pickle.array("columns").column_major());
    CHECK(pickle.numbers("columns") == std::vector<double>{1.5, 4, 2, 5, 3, -6});
    CHECK(pickle.numbers("numbers") ==
          std::vector<double>{0, 255, 65535, -70000, 0x1p40, -0x1p40, 0.25, 1, -7});
    CHECK(pickle.texts("names") ==
          std::vector<std::string>{"café 猫", "it's a \\ \n", "plain", "plain"});
    auto table = pickle.table("table");
    std::ranges::sort(table);
    CHECK(table == decltype(table){{"01440764", 0}, {"7", 1}});
    CHECK_THAT(message_of([&] { pickle.array("names"); }),
               ContainsSubstring("\"names\" is not a NumPy array"));
  }
}

TEST_CASE("a pickle runs no code") {
  const TempDir dir;
  const std::string pickle = "cos\nmkdir\n(S'" + dir / "made" + "'\ntR.";
  CHECK_THAT(message_of([&] { data::Pickle(pickle, "batch"); }),
             ContainsSubstring("asks to run os.mkdir"));
  CHECK_FALSE(is_directory(dir / "made"));
}

TEST_CASE("a packed file of format version 1 opens") {
  const data::DataSet data = data::open_data(source_dir() + "/tests/data/fixtures/version-1.pack");
  CHECK(pictures_of(data.train) == tiny_set().train);
  CHECK(pictures_of(data.test) == tiny_set().test);
  CHECK(data.classes == std::vector<std::string>{"a", "b", "c"});
  CHECK(data.input == Shape{3, 4, 4});
}

TEST_CASE("any changed byte of a packed file is noticed") {
  const TempDir dir;
  const std::string sound = fixture("version-1.pack");
  const auto read_all = [&](const std::string& bytes) {
    const data::DataSet data = data::open_data(dir.write("packed", bytes));
    pictures_of(data.train);
    pictures_of(data.test);
  };
  for (size_t i = 0; i < sound.size(); i = i == 23 ? 4096 : i + 1) {  // skips the header's padding
    std::string bytes = sound;
    bytes[i] ^= 4;
    CAPTURE(i);
    REQUIRE_THROWS_AS(read_all(bytes), InputError);
  }
  CHECK_THAT(message_of([&] { read_all(sound.substr(0, 5000)); }), ContainsSubstring("cut off"));
  CHECK_THAT(message_of([&] { read_all("FASTPACK\2" + sound.substr(9)); }),
             ContainsSubstring("format version 2"));
}

TEST_CASE("packing resizes, leaves damaged images out, and overwrites only its own kind") {
  const TempDir dir;
  write_class_folders(dir, tiny_set());
  dir.write("train/b/005.png", "");
  const data::DataSet source = data::open_data(dir.path());
  std::vector<std::string> warnings;
  data::PackOptions options{.size = Shape{1, 6, 6},
                            .warn = [&](const std::string& text) { warnings.push_back(text); }};
  data::write_packed(source, dir / "packed", options);
  CHECK(warnings == std::vector<std::string>{dir / "train/b/005.png: is empty; skipped"});

  options.max_damaged = 0;
  CHECK_THAT(message_of([&] { data::write_packed(source, dir / "packed", options); }),
             ContainsSubstring("--max-damaged"));
  CHECK_FALSE(is_file(dir / "packed.partial"));
  const data::DataSet packed = data::open_data(dir / "packed");
  CHECK(packed.train.size == 11);
  CHECK(packed.input == Shape{1, 6, 6});

  CHECK_THAT(message_of([&] { data::write_packed(source, dir.write("notes", "mine")); }),
             ContainsSubstring("is not a packed file"));
  CHECK(dir.read("notes") == "mine");
}

TEST_CASE("readers meet mangled files with an InputError at worst") {
  const TempDir dir;
  const auto read_pickle = [](const std::string& bytes) {
    const data::Pickle pickle(bytes, "pickle");
    pickle.numbers("bytes");
    pickle.numbers("numbers");
    pickle.texts("names");
  };
  const auto read_image = [](const std::string& bytes) { decode(bytes, {}); };
  const std::vector<std::pair<std::string, std::function<void(const std::string&)>>> readers{
      {idx_file({2, 3, 3}, std::string(18, 'x')),
       [&](const std::string& bytes) { data::read_idx(dir.write("idx", bytes)); }},
      {npy_file("<i2", "(2, 3)", std::string(12, 'x')),
       [](const std::string& bytes) { data::parse_npy(bytes, "npy"); }},
      {fixture("pickles/python2-0"), read_pickle},
      {fixture("pickles/python3-5"), read_pickle},
      {fixture("images/turned-6.jpg"), read_image},
      {fixture("images/turned-6.png"), read_image},
      {"P2 3 2 999 1 2 3 4 5 6", read_image},
  };
  for (const auto& [sound, read] : readers) {
    int refused = 0;
    for (uint64_t seed = 0; seed < 500; ++seed) {
      CAPTURE(seed, sound.size());
      Random random(seed);
      try {
        read(mutate(sound, random));
      } catch (const InputError&) {
        ++refused;
      }
    }
    CHECK(refused > 100);
  }
}

}  // namespace
}  // namespace fastnet::test
