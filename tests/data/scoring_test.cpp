// eval, predict, inspect, fine-tuning and the other tasks, through the real program.

#include <fmt/core.h>

#include <cmath>
#include <filesystem>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/safetensors.h"
#include "fastnet/core/random.h"
#include "fastnet/data/decode/decode.h"
#include "tests/data/samples.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

namespace fs = std::filesystem;

const std::string kExactly = " --device cpu --threads 1 --deterministic ";

constexpr const char* kNormalised = R"([DEFAULT]
epsW=0.02
epsB=0.02
momW=0.9
momB=0.9
wc=0
[image]
type=data
dataIdx=0
mean=100
std=80
[label]
type=data
dataIdx=1
[conv]
type=conv
inputs=image
channels=auto
filters=4
filterSize=3
initW=he
[norm]
type=batchnorm
neuron=relu
[fc]
type=fc
outputs=3
[probs]
type=softmax
[loss]
type=cost.logreg
inputs=label,probs
coeff=1
)";

// Dim noise of 1x6x6, in which the bits of `bands` each light two rows.
std::string banded(int bands, uint64_t seed) {
  Random random(mix(seed, static_cast<uint64_t>(bands)));
  std::string pixels;
  for (int i = 0; i < 36; ++i)
    pixels += static_cast<char>(random.below(60) + (bands >> (i / 12) & 1) * 160);
  return png_file(pixels, {1, 6, 6});
}

class Photos : public Workspace {
 public:
  Photos() { write("net.cfg", kNormalised); }

  void add(const std::string& folder, int each,
           const std::vector<std::string>& classes = {"ant", "bee", "cat"}) const {
    for (size_t label = 0; label < classes.size(); ++label) {
      for (int i = 0; i < each; ++i) {
        write(fmt::format("{}/{}/{}.png", folder, classes[label], i),
              banded(1 << label, mix(i, folder)));
      }
    }
  }

  // labels.csv, in which a, b and c say which bands are lit, and `height` follows from them.
  void add_table() const {
    std::string text = "file,a,b,c,height\n";
    for (int i = 0; i < 80; ++i) {
      write(fmt::format("images/{}.png", i), banded(i % 8, i));
      text += fmt::format("images/{}.png,{},{},{},{}\n", i, i & 1, i >> 1 & 1, i >> 2 & 1,
                          1000 + 50 * (i % 8));
    }
    write("labels.csv", text);
  }

  std::string fit(const std::string& flags, const std::string& prefix = "") const {
    return succeed(prefix + "fastnet train --batch-size 8 " + flags + kExactly).err;
  }
  Json json(const std::string& command) const {
    return Json::parse(succeed("fastnet " + command + " --json" + kExactly).out);
  }
  std::vector<float> tensor(const std::string& run, const std::string& name) const {
    return checkpoint::find_tensor(checkpoint::load(*this / run).checkpoint.weights, name)->values;
  }
};

TEST_CASE("eval scores the split that is asked for, in all and by class") {
  const Photos here;
  here.add("photos/train", 8);
  here.add("photos/val", 2);
  here.add("photos/test", 5);
  fs::rename(here / "photos/test/bee/0.png", here / "photos/test/ant/wrong.png");
  here.fit("net.cfg --data photos --checkpoint-dir run --epochs 10");
  CHECK(here.json("eval run")["samples"] == 6);
  CHECK(here.json("eval run --split train")["samples"] == 24);
  for (const char* flags : {"--split test", "--data photos/test"}) {
    const Json scores = here.json(std::string("eval run ") + flags);
    CHECK(scores["samples"] == 15);
    CHECK_THAT(scores["scored"].get<std::string>(), ContainsSubstring("photos/test"));
    CHECK(scores["per_class"]["ant"]["samples"] == 6);
    CHECK(scores["per_class"]["ant"]["recall"] == Approx(5.0 / 6));
    CHECK(scores["per_class"]["bee"]["precision"] == Approx(0.8));
    CHECK(scores["per_class"]["cat"]["f1"] == 1);
  }
  here.succeed("fastnet report run --data photos/test" + kExactly);
  CHECK_THAT(here.read("run/report.html"), ContainsSubstring("14 of 15 test images") &&
                                               ContainsSubstring("ant/wrong.png") &&
                                               ContainsSubstring("<b>ant</b><br>taken for bee"));

  for (const auto& file : fs::recursive_directory_iterator(here / "photos/val")) {
    if (file.is_regular_file()) fs::resize_file(file, 20);
  }
  CHECK_THAT(here.refuse("fastnet eval run" + kExactly), ContainsSubstring("nor could any other"));
}

TEST_CASE("eval keeps to a run's hold-out when its data moves and grows") {
  const Photos here;
  here.add("photos", 10);
  here.fit("net.cfg --data photos --checkpoint-dir run --epochs 1");
  // Version 0.1 saved no number for its rules.
  fs::copy(here / "run", here / "old",
           fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  here.edit("old/latest/manifest.yaml", "data-rules", "unknown");
  const std::string manifest = here.read("old/latest/manifest.yaml");
  here.write("old/latest/manifest.yaml",
             checkpoint::seal_manifest(manifest.substr(0, manifest.rfind("checksum: "))));
  const Json before = here.json("eval run");
  CHECK(before["samples"] == 3);
  fs::copy(here / "photos", here / "moved", fs::copy_options::recursive);
  CHECK(here.json("eval old --data moved")["loss"] == here.json("eval old")["loss"]);

  here.write("moved/ant/00.png", banded(1, 99));
  CHECK(here.json("eval run --data moved")["loss"] == before["loss"]);
  CHECK(here.json("eval run --data moved --split train")["samples"] == 28);
  CHECK(here.json("eval run --data moved --split all")["samples"] == 31);
  here.add("others", 10);  // the same names, and other pixels
  CHECK(here.json("eval run --data others")["samples"] == 30);

  here.write("photos/ant/00.png", banded(1, 99));
  CHECK_THAT(here.succeed("fastnet eval old" + kExactly).err,
             ContainsSubstring("the score may be too high"));
}

TEST_CASE("predict takes folders, names classes as text, and goes on past a bad file") {
  const Photos here;
  here.add("photos", 10, {"ant", "b\te\ne", "c\x1b\xff"});
  const std::string log = here.fit("net.cfg --data photos --checkpoint-dir run --epochs 8");
  CHECK(log.find_first_of("\t\x1b\xff") == std::string::npos);
  here.write("new/a.png", "broken");
  here.write("new/deep/b\n.png", banded(2, 0));
  const Finished text = here.run("fastnet predict run new --top 2" + kExactly);
  CHECK(text.status == 2);
  CHECK(text.out.starts_with("new/deep/b\\n.png\tb\\te\\ne\t"));
  CHECK(occurrences(text.out, "\t") == 4);
  CHECK_THAT(text.err, ContainsSubstring("new/a.png: is neither"));

  const Json all = Json::parse(here.run("fastnet predict run new --top 2 --json" + kExactly).out);
  CHECK(all["classes"][0] == "ant");
  CHECK(all["predictions"][0]["top"][0]["class"] == "b\te\ne");
  CHECK(all["errors"][0]["file"] == "new/a.png");
  CHECK(here.json("eval run")["per_class"].size() == 3);
  here.succeed("fastnet report run" + kExactly);
  CHECK(here.read("run/report.html").find_first_of("\x1b\xff") == std::string::npos);
}

TEST_CASE("predict and eval scale a large JPEG file as they do its pixels") {
  const Photos here;
  here.fit("net.cfg --data data --checkpoint-dir run --epochs 1");
  const std::string jpeg = jpeg_file(tiny_set({1, 64, 64}).train.images[0], {1, 64, 64});
  data::Image image;
  data::decode_image(jpeg, "", data::kFullSize, image);
  here.write("new/0/a.jpg", jpeg);
  here.write("new/0/b.png", png_file(bytes_of(image.pixels), image.shape));
  const Json rows = here.json("predict run new")["predictions"];
  CHECK(rows[0]["probabilities"] == rows[1]["probabilities"]);
  CHECK(here.json("eval run --data new")["loss"] ==
        Approx(-std::log(rows[1]["probabilities"][0].get<double>())).epsilon(1e-4));
}

TEST_CASE("a network whose only cost is cost.bce is scored and predicts") {
  const Photos here;
  here.edit("net.cfg", "dataIdx=1", "dataIdx=2");
  here.edit("net.cfg", "type=softmax", "type=neuron\nneuron=logistic");
  here.edit("net.cfg", "cost.logreg", "cost.bce");
  here.fit("net.cfg --data data --checkpoint-dir run --epochs 3");
  CHECK(here.json("eval run")["accuracy"] > 0.9);
  here.write("new.png", banded(4, 0));
  CHECK(here.json("predict run new.png")["predictions"][0]["class"] == "2");
}

TEST_CASE("patience stops a run, and best has the weights of its best test") {
  const std::string average = GENERATE("", " --ema 0.5");
  const Photos here;
  write_idx(here, tiny_set({1, 6, 6}, 60, 60));  // noise, on which the accuracy wanders
  const std::string log = here.fit(
      "net.cfg --data . --checkpoint-dir run --epochs 50 --test-every 1 --keep 1 --patience 4" +
      average);
  CHECK_THAT(here.outcome()["reason"].get<std::string>(), ContainsSubstring("--patience"));
  const std::vector<Json> tests = here.metrics();
  const auto best = std::ranges::max_element(
      tests, {}, [](const Json& test) { return test["test_accuracy"].get<double>(); });
  CHECK(tests.end() - best == 5);
  CHECK(here.json("eval run/best")["accuracy"] == (*best)["test_accuracy"]);
  CHECK(tests[0]["learning_rate"] == Approx(0.02));
  CHECK_THAT(log, ContainsSubstring("lr 0.02"));
}

TEST_CASE("--init-from alone fits a new head, and --freeze holds weights and statistics") {
  const Photos here;
  here.fit("net.cfg --data data --checkpoint-dir start --epochs 2");
  here.add("photos", 20, {"ant", "bee"});
  const std::string tune = "--init-from start --data photos --epochs 4 --checkpoint-dir ";
  CHECK_THAT(here.fit(tune + "all"), ContainsSubstring("the new head, fc, has 2 outputs"));
  CHECK(here.outcome("all")["test_accuracy"] == 1);
  CHECK_THAT(here.fit(tune + "probe --freeze backbone"),
             ContainsSubstring("130 parameters trainable"));
  for (const char* name : {"conv.weight", "norm.bias", "norm.running_mean"}) {
    CHECK(here.tensor("probe", name) == here.tensor("start", name));
    CHECK(here.tensor("all", name) != here.tensor("start", name));
  }
  here.fit(tune + "halves --freeze backbone --stop-after 7");
  here.fit(tune + "halves --freeze backbone");
  CHECK(here.same_bits("probe", "halves"));
  CHECK_THAT(here.refuse("fastnet train " + tune + "none --freeze 'cnov*'" + kExactly),
             ContainsSubstring("matches no layer"));

  here.succeed("fastnet report all probe");
  CHECK_THAT(here.read("all/comparison.html"),
             ContainsSubstring("<th>freeze</th><td></td><td>backbone</td>"));

  here.add_table();
  here.fit(
      "--init-from start --data labels.csv --target height --checkpoint-dir height --epochs 15");
  CHECK(here.json("eval height")["r2"] > 0.8);
}

TEST_CASE("each head is replaced, also a convolution, and a whitening stays as it was") {
  const Photos here;
  here.edit("net.cfg", "initW=he", "initW=whiten\nepsW=0");
  here.edit("net.cfg", "filters=4\nfilterSize=3", "filters=8\nfilterSize=2");
  here.edit("net.cfg", "[fc]",
            "[side]\ntype=conv\nchannels=auto\nfilters=3\nfilterSize=1\ninitW=he\n[mean]\ntype="
            "globalpool\n"
            "[guess]\ntype=softmax\n[aux]\ntype=cost.logreg\ninputs=label,guess\ncoeff=0.3\n"
            "[fc]\ninputs=norm");
  here.write("params.cfg", "[fc]\nepsW=0.5\n");
  here.fit("net.cfg --layer-params params.cfg --data data --checkpoint-dir start --stop-after 1");
  here.add("photos", 4, {"ant", "bee"});
  const std::string log =
      here.fit("--init-from start --data photos --checkpoint-dir run --epochs 2");
  CHECK_THAT(log, ContainsSubstring("the new head, fc and side, has 2 outputs"));
  CHECK(here.tensor("run", "side.bias").size() == 2);
  CHECK(here.tensor("run", "conv.weight") == here.tensor("start", "conv.weight"));
  CHECK(here.metrics()[0]["learning_rate"] <= 0.01);
}

TEST_CASE("labels and numbers are learnt under mpirun, and resume bit for bit") {
  const auto [target, score] = GENERATE(
      table<std::string, std::string>({{"a,b,c", "mean_average_precision"}, {"height", "r2"}}));
  const Photos here;
  here.add_table();
  if (target == "height") here.edit("net.cfg", "outputs=3", "outputs=1");
  const std::string flags = "net.cfg --data labels.csv --holdout 0.25 --epochs 20 --mixup 0.1 " +
                            fmt::format("--target {} --checkpoint-dir ", target);
  here.fit(flags + "whole", mpirun(2));
  here.fit(flags + "run --stop-after 11", mpirun(2));
  here.fit("--resume run", mpirun(2));
  CHECK(here.same_bits("whole", "run"));
  const Json scores = here.json("eval run");
  CHECK(scores[score] > 0.9);
  CHECK(scores[score] == Approx(here.metrics().back()["test_" + score].get<double>()));
  CHECK(here.has("run/best"));

  const Json row = here.json("predict run images/5.png")["predictions"][0];
  if (target == "height") {
    CHECK(row["values"][0] == Approx(1250).margin(50));
  } else {
    CHECK(row["labels"] == Json::array({"a", "c"}));
  }
  here.succeed("fastnet report run" + kExactly);
  CHECK_THAT(here.read("run/report.html"), ContainsSubstring("Scores at step"));
}

TEST_CASE("class weights and balanced sampling lift a rare class") {
  // The images are all alike, so the network can only learn how common each class is.
  const Photos here;
  here.write("net.cfg", "[fc]\ntype=fc\noutputSize=2\nepsW=0\nepsB=0.1\n[p]\ntype=softmax\n");
  for (int i = 0; i < 8; ++i)
    here.write(fmt::format("photos/train/{}/{}.png", i < 6 ? "common" : "rare", i), dot_file(0));
  here.write("photos/val/rare/0.png", dot_file(0));
  const auto rare_share = [&](const std::string& flags) {
    fs::remove_all(here / "run");
    here.fit("net.cfg --data photos --checkpoint-dir run --epochs 150 --save-every 999 " + flags);
    return here.json("predict run photos/val")["predictions"][0]["probabilities"][1].get<double>();
  };
  CHECK(rare_share("") == Approx(0.25).margin(0.01));
  CHECK(rare_share("--class-weights balanced") == Approx(0.5).margin(0.01));
  CHECK(rare_share("--class-weights 1,9") == Approx(0.75).margin(0.01));
  CHECK(rare_share("--balanced-sampling") == Approx(0.5).margin(0.01));
}

TEST_CASE("inspect summarises data, and draws it as it is augmented") {
  const Photos here;
  here.add("photos", 10);
  const Json summary = Json::parse(here.succeed("fastnet inspect --data photos --json").out);
  CHECK(summary["train_counts"] == Json{9, 9, 9});
  const auto sheet = [&](const std::string& flags) {
    here.succeed("fastnet inspect --data photos --sheet sheet.png " + flags);
    data::Image image;
    data::decode_image(here.read("sheet.png"), "", data::kFullSize, image);
    CHECK(image.shape == Shape{1, 5 * 68 + 2, 6 * 68 + 2});
    return image.pixels;
  };
  const std::vector<uint8_t> plain = sheet("");
  CHECK(plain[2 * (6 * 68 + 2) + 2] >= 160);  // an ant's top rows
  CHECK(sheet("net.cfg") == plain);
  for (const char* flags : {"--crop random", "--augment trivial", "--erase 1", "--cutmix 1"}) {
    CAPTURE(flags);
    CHECK(sheet(flags) != plain);
  }
}

TEST_CASE("training says when the data or the batch size cannot be meant") {
  const Photos here;
  here.add("photos", 2, {"ant", "bee"});
  CHECK_THAT(here.refuse("fastnet train net.cfg --data photos --checkpoint-dir run" + kExactly),
             ContainsSubstring("the data was read as class folders with 2 classes") &&
                 ContainsSubstring("\"ant\" 1, \"bee\" 1"));
  here.edit("net.cfg", "[probs]", "[late]\ntype=batchnorm\n[probs]");
  CHECK_THAT(here.succeed("fastnet train net.cfg --data data --checkpoint-dir run --batch-size 1 "
                          "--stop-after 0" +
                          kExactly)
                 .err,
             ContainsSubstring("\"late\" is a batch norm over one value"));
}

TEST_CASE("import and eval say what is wrong with foreign weights") {
  const Photos here;
  const auto import_into = [&](const std::string& run) {
    return "fastnet import net.cfg w.safetensors " + run + " --input 1x6x6 --classes 3";
  };
  const checkpoint::NamedTensor bias{"model.fc.bias", {3}, {1, 2, 3}};
  std::string file;
  checkpoint::write_safetensors({&bias}, [&](std::string_view piece) { file += piece; });
  here.write("w.safetensors", file);
  CHECK_THAT(here.refuse(import_into("strict") + " --strict"), ContainsSubstring("ONLY 1 OF"));
  here.edit("net.cfg", "mean=100\nstd=80", "mean=0.45\nstd=0.22");
  CHECK_THAT(here.succeed(import_into("run")).err, ContainsSubstring("\"model.\" is dropped") &&
                                                       ContainsSubstring("ONLY 1 OF") &&
                                                       ContainsSubstring("look like PyTorch's"));
  here.add("named", 1);
  CHECK_THAT(here.refuse("fastnet eval run --data named" + kExactly),
             ContainsSubstring("--class-names"));
  here.add("numbered", 1, {"1", "2"});
  CHECK_THAT(here.succeed("fastnet eval run --data numbered" + kExactly).err,
             ContainsSubstring("taken for the numbers of its outputs"));
  here.write("w.safetensors", zip_file({{"weights/data/0", "bytes"}}));
  CHECK_THAT(here.refuse(import_into("zip")), ContainsSubstring("as torch.save writes"));
}

void check_targets_on(const std::string& device) {
  const Workspace here;
  SKIP_UNLESS(here.run("python3 -c 'import onnxruntime, sklearn'").status == 0,
              "Python lacks onnxruntime or scikit-learn");
  const std::string fashion = "/usr/share/datasets/fashion-mnist";
  SKIP_UNLESS(fs::exists(fashion), "Fashion-MNIST is not installed");
  const Finished checked =
      here.start(fmt::format("python3 -B '{}/tests/oracles/check_targets.py' {} {}", source_dir(),
                             fashion, device))
          .wait(900);
  INFO(checked.out << checked.err);
  CHECK(checked.status == 0);
}

TEST_CASE("tasks made from Fashion-MNIST score as in scikit-learn", "[.slow]") {
  check_targets_on("cpu");
}

TEST_CASE("tasks made from Fashion-MNIST score as in scikit-learn, on a GPU", "[.slow][gpu]") {
  SKIP_UNLESS(has_gpu(), "there is no GPU");
  check_targets_on("cuda");
}

}  // namespace
}  // namespace fastnet::test
