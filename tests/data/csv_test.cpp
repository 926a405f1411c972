// Tables of images and targets, as spreadsheets, pandas and Kaggle write them.

#include <fmt/format.h>

#include <filesystem>

#include "fastnet/data/formats/csv_table.h"
#include "fastnet/data/packed.h"
#include "tests/data/samples.h"
#include "tests/support/catch.h"
#include "tests/support/errors.h"
#include "tests/support/mutate.h"

namespace fastnet::test {
namespace {

using nn::Task;

class Tables : public TempDir {
 public:
  Tables() {
    for (int i = 0; i < 4; ++i) write(fmt::format("images/p{}.png", i), dot_file(i));
  }

  data::DataSet open(const std::string& text, const data::DataOptions& options = {}) const {
    return data::open_splits(write("labels.csv", text), options);
  }
  std::string refusal(const std::string& text, const data::DataOptions& options = {}) const {
    return message_of([&] { open(text, options); });
  }

  // "multiclass a b: 0 1 1", with the labels, or else the targets, of the training images.
  std::string read(const std::string& text, const data::DataOptions& options = {}) const {
    const data::DataSet data = open(text, options);
    const data::Split& split = data.train;
    return fmt::format("{} {}: {}", to_string(data.task), fmt::join(data.classes, " "),
                       split.targets.empty()
                           ? fmt::format("{}", fmt::join(split.labels, " "))
                           : fmt::format("{}", fmt::join(*split.targets[0].values, " ")));
  }
};

// A table whose rows are p0.png, p1.png and so on, followed by these cells.
std::string table_of(const std::string& header, const std::vector<std::string>& rows,
                     char separator = ',') {
  std::string text = fmt::format("file{}{}\n", separator, header);
  for (size_t i = 0; i < rows.size(); ++i)
    text += fmt::format("p{}.png{}{}\n", i, separator, rows[i]);
  return text;
}

TEST_CASE("a table reads the same however it was saved") {
  const Tables dir;
  const std::string plain = "file,label\np0.png,dog\np1.png,cat\np2.png,dog\n";
  std::string wide = "\xff\xfe";
  for (const char c : plain) wide += {c, '\0'};
  for (const std::string& text : std::vector<std::string>{
           plain,
           wide,
           "\xef\xbb\xbf" + plain,
           "file;label\r\np0.png;dog\r\np1.png;cat\r\np2.png;dog",
           "file\tlabel\rp0.png\tdog\rp1.png\tcat\rp2.png\tdog\r",
           "sep=|\nfile|label\np0.png|dog\np1.png|cat\np2.png|dog\n",
           "\"file\",\"label\"\n\"p0.png\",\"dog\"\n\"p1.png\", \"cat\"\n\"p2.png\",dog \n",
           "My pets,,\n,,\nFile,Label,\np0.png,dog,\n\np1.png,cat,\np2.png,dog,\n,,\n",
           ",label,note,file\n0,dog,\"a, \"\"b\"\"\nc\",p0.png\n1,cat,,p1.png\n2,dog,,p2.png\n",
           "id,breed\np0,dog\np1,cat\np2,dog\n",
           "images/p0.png dog\nimages/p1.png cat\nimages/p2.png dog\n",
           "path,label\nC:\\me\\images\\p0.png,dog\nimages\\p1.png,cat\n/gone/p2.png,dog\n",
       }) {
    CAPTURE(text);
    CHECK(dir.read(text) == "multiclass cat dog: 1 0 1");
    CHECK(pictures_of(dir.open(text).train).images[2] == "\2");
  }
}

TEST_CASE("what else lies beside a table does not change its reading") {
  const Tables dir;
  dir.write("label", "a file that the header happens to name");
  CHECK(dir.read(table_of("label", {"a", "b"})) == "multiclass a b: 0 1");
  std::filesystem::create_directory_symlink(".", dir / "circle");
  CHECK(dir.read("file,label\nimages/p0.png,a\nimages/p1.png,b\n") == "multiclass a b: 0 1");
}

TEST_CASE("the cells tell the task") {
  const Tables dir;
  const auto read = [&](const std::string& header, const std::vector<std::string>& rows,
                        char separator = ',') {
    return dir.read(table_of(header, rows, separator));
  };
  CHECK(read("label", {"10", "9", "10.0"}) == "multiclass 9 10: 1 0 1");
  CHECK(read("breed", {"old dog", "new cat"}) == "multiclass new cat old dog: 1 0");
  CHECK(read("a,b", {"0,1", "1,0"}) == "multiclass a b: 1 0");
  CHECK(read("a,b", {"TRUE,TRUE", "no,1"}) == "multilabel a b: 1 1 0 1");
  CHECK(read("a,b", {"1e0,1.00", "0,n/a", "0,0"}) == "multilabel a b: 1 1 0 0");
  for (const char* both : {"a b", "a|b", "\"a, b\"", "\"['a', 'b']\""}) {
    CHECK(read("tags", {both, "b", "", "a"}) == "multilabel a b: 1 1 0 1 0 0 1 0");
  }
  CHECK(read("tags", {"\"1,2\"", "2"}) == "multilabel 1 2: 1 1 0 1");
  CHECK(read("age", {"31", "7", "52"}) == "regression age: 31 7 52");
  CHECK(read("y", {"1.5", "-2e3"}) == "regression y: 1.5 -2000");
  CHECK(read("y", {"1,5", "2,125"}, ';') == "regression y: 1.5 2.125");
  CHECK(read("y", {"1.500", "2.125"}, ';') == "regression y: 1.5 2.125");
  CHECK(read("weight", {"\"1,5\"", "\"2,125\""}) == "regression weight: 1.5 2.125");
  CHECK(dir.read(table_of("x,note,y", {"1,a,2", "3,b,4"}), {.target = "y,x"}) ==
        "regression y x: 2 1 4 3");
  CHECK(dir.read(table_of("label", {"3", "5"}), {.task = Task::regression}) ==
        "regression label: 3 5");
}

TEST_CASE("a table that could be misread is refused with its line") {
  const Tables dir;
  const std::vector<std::pair<std::string, std::string>> cases{
      {table_of("price", {"980", "\"1,250\""}), "csv:3: \"1,250\" in the column \"price\" could"},
      {table_of("price", {"980", "1.250"}, ';'), "could have thousands or decimals"},
      {table_of("y", {"\"1,2\"", "2"}), "a number or two labels"},
      {table_of("price", {"$3", "$4"}), "csv:2: \"$3\" in the column \"price\" is not a number"},
      {table_of("y", {"2.5", "1 250.5"}), "is not a number"},
      {table_of("label", {"a", "b,c"}), "csv:3: has more cells than the header"},
      {table_of("label", {"a", "\"b"}), "csv:3: a quotation mark is never closed"},
      {table_of("age,sex", {"3,f", "5,m"}), "name the columns to learn with --target"},
      {"file,label\nq.png,a\n", "no column names an image file"},
      {"PK\3\4", "save the sheet as CSV"},
  };
  for (const auto& [text, cause] : cases) CHECK_THAT(dir.refusal(text), ContainsSubstring(cause));
  CHECK_THAT(dir.refusal(table_of("x,y", {"1,2", "3,4 kg"}), {.target = "x,y"}),
             ContainsSubstring("csv:3: \"4 kg\" in the column \"y\" is not a number"));
  CHECK_THAT(dir.refusal(table_of("label", {"a"}), {.target = "lable"}),
             ContainsSubstring("did you mean \"label\""));
}

TEST_CASE("rows without an image or a target are left out with a warning") {
  const data::DataSet data = Tables().open(table_of("y", {"0.5", "NaN", "", "2", "3"}));
  CHECK(data.train.size == 2);
  CHECK_THAT(log_of(data), ContainsSubstring("csv:3: a target is missing; 2 such rows"));
  CHECK_THAT(log_of(data), ContainsSubstring("csv:6: there is no image \"p4.png\""));
}

TEST_CASE("a table's splits come from a column or from the tables beside it") {
  const Tables dir;
  CHECK(reading_of(dir.open(table_of("label,split", {"a,train", "b,Train", "a,val", "b,test"}))) ==
        "a b: 2 + 1");
  const data::DataSet stray =
      dir.open(table_of("label,split", {"a,train", "b,train", "a,", "b,tarin"}));
  CHECK(reading_of(stray) == "a b: 2 + 0");
  CHECK_THAT(log_of(stray),
             ContainsSubstring("csv:4: the split \"\" is not train, val or test; 2 such"));

  const TempDir kaggle;
  for (const char* name : {"train_images/0", "train_images/1", "test_images/0", "test_images/1"})
    kaggle.write(fmt::format("{}.png", name), dot_file(name[1]));
  kaggle.write("train.csv", "image_id,label\n0.png,a\n1.png,b\n");
  kaggle.write("sample_submission.csv", "image_id,label\n0.png,a\n");
  kaggle.write("test.csv", "image_id\n0.png\n");
  CHECK(reading_of(data::open_splits(kaggle.path())) == "a b: 2 + 0");
  CHECK_THAT(log_of(data::open_splits(kaggle.path())),
             ContainsSubstring("test_images/0.png are left out"));
  kaggle.write("test.csv", "image_id,label\n0.png,b\n");
  const data::DataSet data = data::open_splits(kaggle.path());
  CHECK(pictures_of(data.train).images == std::vector<std::string>{"r", "r"});
  CHECK(pictures_of(data.test) == Pictures{{1, 1, 1}, {"e"}, {1}});
}

TEST_CASE("a table beside class folders does not replace them") {
  const TempDir dir;
  write_class_folders(dir, tiny_set());
  for (const char* text : {"file,label\ntrain/a/000.png,x\n", "\"", "credit\nsomeone\n"}) {
    dir.write("listing.csv", text);
    CHECK(reading_of(data::open_data(dir.path())) == "a b c: 12 + 6");
  }
}

TEST_CASE("a packed file keeps the task and the targets") {
  const Tables dir;
  const data::DataSet data = data::open_data(
      dir.write("labels.csv", table_of("x,y", {"1,2", "3,4", "5,6", "7,8"})), {.target = "x,y"});
  data::write_packed(data, dir / "packed");
  const data::DataSet packed = data::open_data(dir / "packed");
  CHECK(packed.task == Task::regression);
  CHECK(packed.classes == data.classes);
  CHECK(*packed.train.targets.at(0).values == *data.train.targets.at(0).values);
  CHECK(*packed.test.targets.at(0).values == *data.test.targets.at(0).values);
}

TEST_CASE("a table past a limit is refused") {
  const Tables dir;
  CHECK_THAT(dir.refusal("p0.png" + std::string(1 << 16, ',')),
             ContainsSubstring("limit of 65536 columns"));
  CHECK_THAT(dir.refusal(std::string(data::kMaxCsvCells + 1, '\n')),
             ContainsSubstring("limit of 33554432 line breaks"));
  std::filesystem::resize_file(dir / "labels.csv", data::kMaxCsvBytes + 1);
  CHECK_THAT(message_of([&] { data::open_data(dir / "labels.csv"); }), ContainsSubstring("limit"));
}

TEST_CASE("a mangled table gets an InputError at worst") {
  const Tables dir;
  int refused = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    try {
      dir.open(mutate(table_of("tags,split", {"\"a,b\",train", "1.5,train", "b,val"}), random));
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(refused > 30);
}

}  // namespace
}  // namespace fastnet::test
