// Folders and arrays as people lay them out: what is understood, and what is said of it.

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "fastnet/data/balanced_sampler.h"
#include "fastnet/data/packed.h"
#include "fastnet/data/summary.h"
#include "tests/data/samples.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"

namespace fastnet::test {
namespace {

using Texts = std::vector<std::string>;

// Each "FOLDER:N" gets N images.
void fill_folders(const TempDir& dir, const Texts& folders) {
  for (const std::string& folder : folders) {
    const size_t colon = folder.rfind(':');
    for (int i = 0; i < std::stoi(folder.substr(colon + 1)); ++i)
      dir.write(fmt::format("{}/{}.png", folder.substr(0, colon), i), dot_file(40 * i));
  }
}

std::string warnings_about(const data::DataSet& data, const Normalization& normalization = {}) {
  Preprocessing preprocessing = data::plan_preprocessing(data, {}, {}, normalization);
  std::string text;
  for (const std::string& line : data::image_warnings(data.train, preprocessing)) text += line;
  return text;
}

TEST_CASE("splits are told from classes by name and by structure") {
  struct Case {
    Texts folders;
    std::string reading;
    std::string said{};
  };
  const std::vector<Case> cases{
      {{"Training/a:3", "Training/b:3", "Testing/a:1", "Testing/b:1"}, "a b: 6 + 2"},
      {{"seg_train/seg_train/a:3", "seg_train/seg_train/b:3", "seg_test/seg_test/a:1",
        "seg_test/seg_test/b:1", "seg_pred/seg_pred:4"},
       "a b: 6 + 2",
       "seg_pred is left out"},
      {{"TRAIN/a:3", "TRAIN/b:3", "dev/a:1", "test/a:2", "test/b:2"}, "a b: 6 + 1", "--split test"},
      {{"lernen/a:4", "lernen/b:4", "prüfen/a:1", "prüfen/b:1"}, "a b: 8 + 2", "taken for splits"},
      {{"a/2019:2", "a/2020:2", "b/2019:2", "b/2020:2"}, "a b: 8 + 0", "taken for classes"},
      {{"a/train:3", "a/test:1", "b/train:3", "b/test:1"}, "a b: 6 + 2"},
      {{"zip/photos/train/a:3", "zip/photos/train/b:3", "zip/photos/val/b:1"},
       "a b: 6 + 1",
       "is within"},
      {{"photos/a:3", "photos/b:3"}, "a b: 6 + 0", "is within"},
      {{"a:3", "b:3", "test:5"}, "a b: 6 + 0", "is not taken for a class"},
      {{"a:3", "b:3", "copy/a:3", "copy/b:3"}, "a b: 6 + 0", "same class folders again"},
      {{"train/a:3", "train/b:3", "test:5"}, "a b: 6 + 0", "5 images have no class folders"},
      {{"bus:2", "car:2", "train:2"}, "bus car train: 6 + 0"},
      {{"bullet_train:2", "test_tube:2", "vase:2"}, "bullet_train test_tube vase: 6 + 0"},
      {{"invalid:2", "unsure:2", "valid:2"}, "invalid unsure valid: 6 + 0"},
      {{"control:2", "test:2"}, "control test: 4 + 0"},
      {{"images:2", "masks:2"}, "images masks: 4 + 0", "segmentation is not supported"},
      {{"a/images:2", "a/masks:2", "b/images:2", "b/masks:2"}, "a b: 4 + 0", "holds masks"},
      {{"Cat:2", "cat:2"}, "Cat cat: 4 + 0", "spell them alike"},
      {{"only:3"}, "only: 3 + 0", "nothing to learn"},
  };
  for (const auto& [folders, reading, said] : cases) {
    CAPTURE(folders);
    const TempDir dir;
    fill_folders(dir, folders);
    const data::DataSet data = data::open_splits(dir.path());
    CHECK(reading_of(data) == reading);
    CHECK_THAT(log_of(data), ContainsSubstring(said));
    CHECK(reading_of(data::open_splits(dir.path(), {.index = data.index})) == reading);
  }
}

TEST_CASE("the log has the splits, their counts and all that is left out") {
  const TempDir dir;
  fill_folders(dir, {"train/a:3", "train/b\n:2", "val/a:1"});
  dir.write("train/a/download", dot_file(9));
  dir.write("train/a/notes.txt", "words");
  dir.write("train/a/phone.heic", "....ftypheic");
  const std::string log = log_of(data::open_data(dir.path()));
  CHECK_THAT(log, ContainsSubstring("/train: \"a\" 4, \"b\\n\" 2\n"));
  CHECK_THAT(log, ContainsSubstring("/val: \"a\" 1, \"b\\n\" 0\n"));
  CHECK_THAT(log, ContainsSubstring("notes.txt is left out: not an image"));
  CHECK_THAT(log, ContainsSubstring("phone.heic is left out: that format is not read"));
}

TEST_CASE("Tiny ImageNet's annotations label its validation images") {
  const TempDir dir;
  fill_folders(dir, {"train/n1/images:2", "train/n2/images:2", "val/images:3", "test/images:2"});
  for (const char* text :
       {"0.png\tn2\t0\t0\t9\t9\n1.png\tn1\t0\t0\t9\t9\n2.png\tn2\t0\t0\t9\t9\n",
        "\xef\xbb\xbf"
        "0.png n2\r\n\r\n1.png n1\r\n2.png n2",
        "Exported labels\nfile,class\n\"0.png\",n2\nimages/1.png,n1\n2.png,n2\n"}) {
    dir.write("val/val_annotations.txt", text);
    CHECK(data::open_data(dir.path()).test.labels == std::vector<int32_t>{1, 0, 1});
  }
  dir.write("val/val_annotations.txt", "0.png\tn2\n");
  CHECK_THAT(log_of(data::open_data(dir.path())), ContainsSubstring("2 images are left out"));
  dir.write("val/val_annotations.txt", "0.png\tn2\n1.png\tn3\n");
  CHECK_THAT(message_of([&] { data::open_data(dir.path()); }),
             ContainsSubstring("val_annotations.txt:2: no training images have this class"));
}

TEST_CASE("the hold-out of a released run is drawn as it was") {
  const TempDir dir;
  const PictureSet set = tiny_set({1, 2, 2}, 30, 0);
  write_class_folders(dir, set);
  const data::DataSet data = data::open_data(dir.path(), {.rules = 1});
  Texts held;
  for (uint32_t i = 0; i < data.test.size; ++i) held.push_back(data.test.images->key(i));
  CHECK(held == Texts{"train/a/002.png", "train/b/015.png", "train/c/026.png"});

  const TempDir unusual;
  fill_folders(unusual, {"Training/a:3", "Training/b:3", "Testing/a:1", "Testing/b:1"});
  CHECK(reading_of(data::open_splits(unusual.path(), {.rules = 1})) == "Testing Training: 8 + 0");
}

TEST_CASE("deep images are scaled by the range that the whole set uses") {
  const TempDir dir;
  const auto write = [&](const char* name, const std::vector<uint16_t>& values) {
    dir.write(name, png_file(bytes_of(values), {1, 1, 2}));
  };
  write("train/a/0.png", {0, 4095});
  write("train/b/0.png", {16, 2048});
  write("val/a/0.png", {32, 60000});
  const data::DataSet data = data::open_data(dir.path());
  CHECK(pictures_of(data.train).images == Texts{{'\0', '\xff'}, "\x01\x80"});
  CHECK(pictures_of(data.test).images == Texts{"\x02\xff"});
  CHECK_THAT(log_of(data), ContainsSubstring("0 to 4095 becomes 0 to 255"));
  data::write_packed(data, dir / "packed");
  CHECK(data::open_data(dir / "packed").pixel_rules.range == data.pixel_rules.range);

  const data::DataSet released = data::open_data(dir.path(), {.rules = 1});
  CHECK(pictures_of(released.train).images[0] == std::string{'\0', '\x0f'});
  CHECK_THAT(warnings_about(released), ContainsSubstring("nearly black"));
}

TEST_CASE("a drawing in the alpha channel is laid on a background") {
  const TempDir dir;
  dir.write("a/0.png", png_file({0, '\xff', 0, 0}, {2, 1, 2}));
  dir.write("b/0.png", png_file({0, 0, 0, '\xff'}, {2, 1, 2}));
  CHECK(pictures_of(data::open_splits(dir.path()).train).images ==
        Texts{{'\0', '\xff'}, {'\xff', '\0'}});
  const data::PixelRules dropped{.background = data::PixelRules::Background::none};
  CHECK_THAT(warnings_about(data::open_splits(dir.path(), {.pixel_rules = dropped})),
             ContainsSubstring("all alike"));
}

TEST_CASE("a normalisation that does not fit the pixels gets a warning") {
  const TempDir dir;
  write_class_folders(dir, tiny_set({1, 2, 2}));
  const data::DataSet data = data::open_data(dir.path());
  const auto with = [&](float mean, float deviation) {
    return warnings_about(data, {std::vector<float>(4, mean), {1 / deviation}});
  };
  CHECK(with(120, 60).empty());
  CHECK_THAT(with(0.5, 0.25), ContainsSubstring("look like PyTorch's"));
  CHECK_THAT(with(30000, 20000.0F / 255), ContainsSubstring("typical size"));
}

TEST_CASE("arrays of floats and of 16 bits keep their brightness") {
  const Texts expected{{'\0', '\x33'}, "\xcc\xff"};
  const std::vector<std::pair<std::string, std::string>> arrays{
      {"<f4", bytes_of<float>({0, 0.2F, 0.8F, 1})},
      {"<f8", bytes_of<double>({-1, -0.6, 0.6, 1})},
      {"<f4", bytes_of<float>({0, 51, 204, 255})},
      {"<f2", bytes_of<uint16_t>({0, 0x3266, 0x3a66, 0x3c00})},
      {"<i8", bytes_of<int64_t>({0, 51, 204, 255})},
      {"<u2", bytes_of<uint16_t>({0, 51 * 4, 204 * 4, 1023})},
      {"<i2", bytes_of<int16_t>({-1000, -600, 600, 1000})},
  };
  for (const auto& [type, values] : arrays) {
    CAPTURE(type);
    const TempDir dir;
    dir.write("x.npy", npy_file(type, "(2, 1, 2)", values));
    dir.write("y.npy", npy_file("|u1", "(2,)", {0, 1}));
    const data::DataSet data = data::open_splits(dir.path());
    CHECK(pictures_of(data.train).images == expected);

    std::filesystem::last_write_time(dir / "x.npy", {});
    CHECK_THAT(message_of([&] { pictures_of(data.train); }), ContainsSubstring("was rewritten"));
  }
}

TEST_CASE(".npz files are read under the names that people give their arrays") {
  const std::string x = npy_file("|u1", "(3, 1, 1)", "abc");
  const std::string y = npy_file("|u1", "(3, 1)", {0, 1, 1});
  const TempDir dir;
  const auto reading = [&](const std::string& bytes) {
    return reading_of(data::open_splits(dir.write("set.npz", bytes)));
  };
  CHECK(reading(zip_file(
            {{"x_train.npy", x}, {"y_train.npy", y}, {"x_test.npy", x}, {"y_test.npy", y}})) ==
        "0 1: 3 + 3");
  CHECK(reading(zip_file({{"train_images.npy", x},
                          {"train_labels.npy", y},
                          {"val_images.npy", x},
                          {"val_labels.npy", y}})) == "0 1: 3 + 3");
  CHECK(reading(fixture("arrays.npz")) == "0 1: 4 + 0");
  const std::string unnamed = zip_file({{"arr_0.npy", x}, {"arr_1.npy", y}});
  CHECK(reading(unnamed) == "0 1: 3 + 0");
  CHECK(reading_of(data::open_splits(dir.path())) == "0 1: 3 + 0");

  const auto refusal = [&](const std::string& bytes) {
    return message_of([&] { reading(bytes); });
  };
  CHECK_THAT(refusal(zip_file({{"foo.npy", x}})), ContainsSubstring("holds \"foo.npy\""));
  CHECK_THAT(refusal(unnamed.substr(0, unnamed.size() / 2)), ContainsSubstring("cut off"));
  CHECK_THAT(refusal(zip_file({{"x.npy", x}, {"y.npy", y}}, uint64_t{17} << 30)),
             ContainsSubstring("limit of 2 GiB; unzip"));
  CHECK_THAT(refusal(zip_file(std::vector(1025, std::pair<std::string, std::string>("x.npy", "")))),
             ContainsSubstring("limit of 1024 arrays"));
}

TEST_CASE("an array of labels tells the task") {
  const TempDir dir;
  dir.write("x.npy", npy_file("|u1", "(2, 1, 1)", "ab"));
  const auto open = [&](const char* shape, const std::vector<float>& labels) {
    dir.write("y.npy", npy_file("<f4", shape, bytes_of(labels)));
    return data::open_splits(dir.path());
  };
  CHECK(open("(2, 3)", {0, 0, 1, 1, 0, 0}).train.labels == std::vector<int32_t>{2, 0});
  CHECK(open("(2, 3)", {0, 1, 1, 1, 0, 0}).task == nn::Task::multilabel);
  const data::DataSet numbers = open("(2, 2)", {0.5, 7, -1, 2});
  CHECK(numbers.task == nn::Task::regression);
  CHECK(*numbers.train.targets.at(0).values == std::vector<float>{0.5, 7, -1, 2});
  CHECK_THAT(log_of(open("(2,)", {1, 2})), ContainsSubstring("run from 1 to 2, so 0 is unused"));
  CHECK_THAT(message_of([&] { open("(2, 2, 2)", std::vector<float>(8)); }),
             ContainsSubstring("looks like a mask"));
}

TEST_CASE("EMNIST is turned upright, and QMNIST's labels are its first column") {
  const TempDir dir;
  dir.write("e/emnist-digits-train-images-idx3-ubyte", idx_file({1, 2, 2}, "abcd"));
  dir.write("e/emnist-digits-train-labels-idx1-ubyte", idx_file({1}, {0}));
  CHECK(pictures_of(data::open_splits(dir / "e").train).images == Texts{"acbd"});
  CHECK(pictures_of(data::open_splits(dir / "e", {.rules = 1}).train).images == Texts{"abcd"});

  std::string table = idx_file({2, 2}, bytes_of<uint32_t>({1 << 24, 9, 0, 9}));
  table[2] = 0x0c;  // big-endian int32
  dir.write("q/qmnist-train-images-idx3-ubyte", idx_file({2, 1, 1}, "ab"));
  dir.write("q/qmnist-train-labels-idx2-int.gz", gzip(table));
  CHECK(data::open_splits(dir / "q").train.labels == std::vector<int32_t>{1, 0});
}

TEST_CASE("balanced sampling draws each class equally often, and in time every image") {
  data::Split split{.size = 12, .labels = {0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 3}};
  const data::BalancedSampler sampler(split, 1);
  std::set<uint32_t> seen;
  for (int epoch = 0; epoch < 3; ++epoch) {
    std::vector<int> counts(4);
    for (uint32_t id = 0; id < split.size; ++id) {
      seen.insert(sampler(epoch, id));
      ++counts[split.label(sampler(epoch, id))];
    }
    CHECK(counts == std::vector<int>{4, 0, 4, 4});
  }
  CHECK(seen.size() == split.size);
}

}  // namespace
}  // namespace fastnet::test
