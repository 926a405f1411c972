#include <fmt/core.h>

#include <filesystem>
#include <functional>
#include <numeric>

#include "fastnet/cpu/device.h"
#include "fastnet/data/packed.h"
#include "tests/data/samples.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"

namespace fastnet::test {
namespace {

using Names = std::vector<std::string>;
using Labels = std::vector<int32_t>;

constexpr Shape kCifar{3, 32, 32};

std::string refusal(const TempDir& dir, const data::DataOptions& options = {}) {
  return message_of([&] { data::open_data(dir.path(), options); });
}

Pictures augmented_batch(const data::DataSet& data) {
  const auto device = cpu::make_device(1);
  const Preprocessing plan = data::plan_preprocessing(data, {}, {Augmentation::Crop::random, true});
  const auto loader =
      data::make_data_loader(data.train, plan, *device, {.seed = 5, .training = true});
  return network_view(loader->fetch(2, std::vector<uint32_t>{11, 0, 7, 4}), plan.input, *device);
}

TEST_CASE("the same data in each format gives the same samples and batches") {
  const PictureSet set = tiny_set(kCifar);
  const std::vector<std::function<void(const TempDir&)>> writers{
      [&](const TempDir& dir) { write_idx(dir, set); },
      [&](const TempDir& dir) { write_npy(dir, set, false); },
      [&](const TempDir& dir) { write_npy(dir, set, true); },
      [&](const TempDir& dir) { write_binary_cifar(dir, set, false); },
      [&](const TempDir& dir) { write_binary_cifar(dir, set, true); },
      [&](const TempDir& dir) { write_pickled_cifar(dir, set, false); },
      [&](const TempDir& dir) { write_pickled_cifar(dir, set, true); },
      [&](const TempDir& dir) { write_cuda_convnet(dir, set, std::vector<float>(3072)); },
      [&](const TempDir& dir) { write_class_folders(dir, set); },
  };
  std::optional<Pictures> first_batch;
  for (size_t i = 0; i < writers.size(); ++i) {
    const TempDir dir;
    writers[i](dir);
    data::write_packed(data::open_data(dir.path()), dir / "packed");
    for (const std::string& path : {dir.path(), dir / "packed"}) {
      const data::DataSet data = data::open_data(path);
      CAPTURE(i, data.format);
      CHECK(data::may_hold_jpeg(path) == (i + 1 == writers.size() && path == dir.path()));
      CHECK(pictures_of(data.train) == set.train);
      CHECK(pictures_of(data.test) == set.test);
      CHECK(data.input == kCifar);
      CHECK(data.augmentation == Augmentation{});
      CHECK(data.classes == (i < 3 ? Names{"0", "1", "2"} : Names{"a", "b", "c"}));
      if (!first_batch) first_batch = augmented_batch(data);
      CHECK(augmented_batch(data) == *first_batch);
    }
  }
}

TEST_CASE("Fashion-MNIST is read") {
  SKIP_UNLESS(!fashion_dir().empty(), "Fashion-MNIST is not installed");
  const data::DataSet data = data::open_data(fashion_dir());
  CHECK(data.train.size == 60000);
  CHECK(data.test.size == 10000);
  CHECK(std::ranges::count(data.train.labels, 9) == 6000);
  const std::vector<float> mean = data::plan_preprocessing(data, {}, {}).normalization.mean;
  REQUIRE(mean.size() == 28 * 28);
  CHECK(std::reduce(mean.begin(), mean.end()) / 784 / 255 == Approx(0.2860).margin(1e-4));
}

TEST_CASE("bad IDX files are refused with their name and the cause") {
  const TempDir dir;
  write_idx(dir, tiny_set({1, 4, 4}));
  const std::string images = "train-images-idx3-ubyte.gz";
  const std::string labels = "train-labels-idx1-ubyte";
  const std::string sound = dir.read(images);
  std::string flipped = sound;
  flipped[flipped.size() - 6] ^= 1;
  const std::vector<std::array<std::string, 3>> cases{
      {images, "", "header is cut off"},
      {images, "<html>404</html>", "magic number"},
      {images, sound.substr(0, sound.size() - 20), "gzip stream is cut off"},
      {images, flipped, "gzip stream is damaged"},
      {images, idx_file({12, 4, 4}, std::string(191, 'x')), "cut off after 191 of its 192"},
      {images, idx_file({12, 4, 4}, std::string(193, 'x')), "goes on past"},
      {images, idx_file({~0U, ~0U, ~0U}, ""), "limit of 16 GiB"},
      {images, idx_file({12, 0, 4}, ""), "from 1 to the limit"},
      {images, idx_file({12}, std::string(12, '\0')), "images have 3"},
      {labels, idx_file({11}, std::string(11, '\0')), "11 labels for 12 images"},
      {labels, idx_file({12}, std::string(11, '\2') + '\xc8'), "sample 11 has the label 200"},
      {"t10k-labels-idx1-ubyte", idx_file({6}, "\1\1\1\3\1\1"), "label 3, out of range for 3"},
      {"t10k-images-idx3-ubyte.gz", idx_file({6, 2, 2}, std::string(24, 'x')), "is 1x2x2, but"},
  };
  for (const auto& [name, bytes, cause] : cases) {
    const std::string before = dir.read(name);
    dir.write(name, bytes);
    CHECK_THAT(refusal(dir), ContainsSubstring(name) && ContainsSubstring(cause));
    dir.write(name, before);
  }
  std::filesystem::remove(dir / labels);
  CHECK_THAT(refusal(dir), ContainsSubstring(labels + " is missing"));
}

TEST_CASE("a path without data is refused") {
  const TempDir dir;
  CHECK_THAT(refusal(dir), ContainsSubstring("holds no data set"));
  CHECK_THAT(message_of([&] { data::open_data(dir / "typo"); }),
             ContainsSubstring("does not exist"));
  CHECK_THAT(message_of([&] { data::open_data(dir.write("a.tar", "tar")); }),
             ContainsSubstring("is not a packed file"));
}

TEST_CASE("bad CIFAR batches are refused at the start") {
  const TempDir dir;
  write_binary_cifar(dir, tiny_set(kCifar), false);
  const std::string sound = dir.read("data_batch_2.bin");
  dir.write("data_batch_2.bin", sound.substr(0, 4000));
  CHECK_THAT(refusal(dir), ContainsSubstring("data_batch_2.bin: record 1 has 927 of its 3073"));
  dir.write("data_batch_2.bin", "\3" + sound.substr(1));
  CHECK_THAT(refusal(dir), ContainsSubstring("data_batch_2.bin: sample 0 has the label 3"));
  dir.write("data_batch_2.bin", "");
  CHECK_THAT(refusal(dir), ContainsSubstring("data_batch_2.bin: is empty"));

  dir.write("data_batch_2.bin", sound);
  dir.write("batches.meta.txt",
            "\xef\xbb\xbf"
            "sea lion \r\nb\r\nc");
  CHECK(data::open_data(dir.path()).classes == Names{"sea lion", "b", "c"});
}

TEST_CASE("cuda-convnet's batches bring ranges and a mean") {
  const TempDir dir;
  std::vector<float> planes(48);
  std::iota(planes.begin(), planes.end(), 0);
  write_cuda_convnet(dir, tiny_set(), planes);
  const data::DataSet data =
      data::open_data(dir.path(), {.train_range = {3, 2}, .test_range = {1}});
  CHECK(data.train.labels == Labels{0, 0, 1, 1, 2, 2, 1, 1, 2, 2, 2, 2});
  CHECK(data.test.labels == Labels{0, 0, 0, 0, 1, 1});
  CHECK(data::open_data(dir.path(), {.test_range = {2}}).train.size == 12);
  CHECK_THAT(refusal(dir, {.train_range = {4}}), ContainsSubstring("data_batch_4: cannot open"));

  // A 3x3 crop starts at the mean's corner, and has the channel last.
  const auto mean = data::plan_preprocessing(data, Shape{3, 3, 3}, {Augmentation::Crop::random})
                        .normalization.mean;
  CHECK(std::vector(mean.begin() + 6, mean.begin() + 12) ==
        std::vector<float>{2, 18, 34, 4, 20, 36});
}

TEST_CASE("ranges are read as the original wrote them") {
  CHECK(data::parse_range("1-3", "--r") == data::Range{1, 2, 3});
  CHECK(data::parse_range("7", "--r") == data::Range{7});
  CHECK(data::parse_range("[9, 1,5]", "--r") == data::Range{9, 1, 5});
  for (const char* bad : {"", "3-1", "-1", "1-", "a", "1.5", "[1,1]", "[]", "0-99999999999"}) {
    CHECK_THAT(message_of([&] { data::parse_range(bad, "--r"); }),
               ContainsSubstring("expected a range"));
  }
  const TempDir dir;
  write_idx(dir, tiny_set());
  CHECK_THAT(refusal(dir, {.train_range = {1}}), ContainsSubstring("have no ranges"));
}

TEST_CASE("bad .npy files are refused with the fix") {
  const TempDir dir;
  write_npy(dir, tiny_set(), false);
  const std::vector<std::array<std::string, 3>> cases{
      {"X_test.npy", npy_file("<f4", "(6, 1, 1)", std::string(24, '\0')), "belong together"},
      {"X_test.npy", npy_file("|u1", "(6, 48)", std::string(288, '\0')), "reshape it"},
      {"X_test.npy", npy_file("|u1", "(6, 4, 4, 3)", "short"), "cut off"},
      {"y_test.npy", npy_file("|O", "(6,)", "pickle"), "of type \"|O\""},
      {"y_test.npy", npy_file("|u1", "(6, 3)", std::string(18, '\0')), "argmax"},
      {"y_test.npy", npy_file("|i1", "(6, 1)", std::string(6, '\xff')), "the label -1"},
      {"y_test.npy", npy_file(">f4", "(6,)", std::string(24, '\x3f')), "whole numbers"},
      {"y_test.npy", "0,1,2", "numpy.save"},
  };
  for (const auto& [name, bytes, cause] : cases) {
    const std::string before = dir.read(name);
    dir.write(name, bytes);
    CHECK_THAT(refusal(dir), ContainsSubstring(name) && ContainsSubstring(cause));
    dir.write(name, before);
  }
}

TEST_CASE("class folders are sorted bytewise and matched by name") {
  const TempDir dir;
  const std::string png = fixture("images/grey.png");
  for (const char* name : {"train/1/a.png", "train/2/deeper/a.PNG", "train/10/a.jpeg",
                           "train/.git/a.png", "train/1/._a.png", "train/1/notes.txt",
                           "train/__MACOSX/._a.png", "val/2/a.png", "val/1/a.png"}) {
    dir.write(name, png);
  }
  data::DataSet data = data::open_data(dir.path());
  CHECK(data.classes == Names{"1", "10", "2"});
  CHECK(data.train.labels == Labels{0, 1, 2});
  CHECK(data.test.labels == Labels{0, 2});
  CHECK(data.input == Shape{1, 13, 19});

  data::DataSet unknown = data;
  CHECK_THAT(message_of([&] {
               data::match_classes(unknown, {"1", "two"});
             }),
             ContainsSubstring("class \"2\""));
  data::match_classes(data, {"2", "other", "1"});
  CHECK(data.test.labels == Labels{2, 0});

  dir.write("val/3/a.png", png);
  CHECK_THAT(refusal(dir), ContainsSubstring("val/3: no training images have this class"));
}

TEST_CASE("awkward folders are understood or refused") {
  const TempDir dir;
  for (const char* name : {"train/a.png", "train/b.png", "val/a.png"})
    dir.write(name, fixture("images/grey.png"));
  CHECK_THAT(refusal(dir), ContainsSubstring("train/CLASS/IMAGE"));

  dir.write("boat/a.jpg", fixture("images/tiny.jpg"));
  const data::DataSet data = data::open_data(dir.path());
  CHECK(data.classes == Names{"boat", "train", "val"});
  CHECK_THAT(message_of([&] { data::plan_preprocessing(data, {}, {}); }),
             ContainsSubstring("--input"));

  std::filesystem::create_directory_symlink(".", dir / "boat/again");
  CHECK_THAT(refusal(dir), ContainsSubstring("circle"));
}

TEST_CASE("without a test split each class gives up the same share every time") {
  const TempDir dir;
  const PictureSet set = tiny_set({1, 2, 2}, 60, 0);
  write_class_folders(dir, set);
  const data::DataSet data = data::open_data(dir / "train", {.holdout = 0.2});
  CHECK(data.test.labels == Labels{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2});
  CHECK_THAT(data.notes.at(0), ContainsSubstring("12 of its 60 images are held out"));
  CHECK(pictures_of(data::open_data(dir.path(), {.holdout = 0.2}).test) == pictures_of(data.test));

  Names all = pictures_of(data.train).images;
  for (const std::string& image : pictures_of(data.test).images) all.push_back(image);
  CHECK(std::ranges::is_permutation(all, set.train.images));
  CHECK_THAT(refusal(dir, {.holdout = 1}), ContainsSubstring("--holdout"));
}

TEST_CASE("a rank that is sent the index does not list the class folders") {
  const TempDir dir;
  const PictureSet set = tiny_set();
  write_class_folders(dir, set);
  const std::string index = data::open_data(dir.path()).index;
  dir.write("train/a/late.png", fixture("images/grey.png"));
  const data::DataSet data = data::open_data(dir.path(), {.index = index});
  CHECK(pictures_of(data.train) == set.train);
  CHECK(pictures_of(data.test) == set.test);
}

TEST_CASE("the original ImageNet layout has its own labels, ranges and mean") {
  const TempDir dir;
  for (const char* id : {"n01", "n02"}) {
    for (int i = 0; i < (id[2] == '1' ? 4 : 2); ++i)
      dir.write(fmt::format("{0}/{0}_{1}.jpg", id, i), fixture("images/grey.jpg"));
  }
  dir.write("batches.meta",
            pickled_dictionary(
                {{"synid_to_label",
                  pickled_dictionary({{"01", pickled_number(1)}, {"02", pickled_number(0)}})},
                 {"label_names", pickled_list({pickled_text("tench"), pickled_text("hen")})}}) +
                ".");
  std::string mean(3 * 256 * 256, '\0');
  mean[256 * 256 + 16 * 256 + 17] = 9;  // green, one column into the centre
  dir.write("image-mean.pickle",
            pickled_dictionary({{"data", pickled_array("u1", 3 * 256 * 256, 1, mean)}}) + ".");

  const data::DataSet data =
      data::open_data(dir.path(), {.train_range = {1, 2, 3, 4}, .test_range = {0}});
  CHECK(data.classes == Names{"tench", "hen"});
  CHECK(data.train.labels == Labels{1, 1, 1, 0});
  CHECK(data.test.images->name(1) == dir / "n02/n02_0.jpg");
  CHECK(data::open_data(dir.path(), {.test_range = {0}}).index == data.index);
  CHECK_THAT(refusal(dir, {.test_range = {4}}), ContainsSubstring("--test-range picks no image"));

  data::write_packed(data, dir / "packed");
  for (const data::DataSet& opened : {data, data::open_data(dir / "packed")}) {
    const Preprocessing plan = data::plan_preprocessing(opened, {}, opened.augmentation);
    CHECK(plan.input == Shape{3, 224, 224});
    CHECK(plan.frame == Shape{3, 256, 256});
    CHECK(plan.augmentation == Augmentation{Augmentation::Crop::random, true});
    CHECK(plan.normalization.mean.at(4) == 9);
  }
}

TEST_CASE("random data has any number of samples over a few images") {
  const data::DataSet data = data::random_data({3, 5, 5}, 7, 1'000'000'000);
  CHECK(data.train.size == 1'000'000'000);
  CHECK(data.train.images->size() == 512);
  CHECK(std::ranges::max(data.train.labels) == 6);
  CHECK(data.train.image(999'999'999) == 511);
}

}  // namespace
}  // namespace fastnet::test
