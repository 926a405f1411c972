// The commands, on one rank.

#include <fmt/core.h>

#include "tests/support/catch.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

constexpr const char* kBench =
    "fastnet bench net.cfg --input 1x6x6 --classes 3 --device cpu --threads 1 --seconds 0.02 ";

TEST_CASE("the program gives help and its version") {
  const Workspace dir;
  CHECK(dir.succeed("fastnet --version").out.starts_with("fastnet 0."));
  CHECK_THAT(dir.succeed("fastnet --help").out, ContainsSubstring("doctor"));
  CHECK_THAT(dir.succeed("fastnet train --help").out, ContainsSubstring("--worker-timeout"));
  CHECK_THAT(dir.refuse("fastnet"), ContainsSubstring("fastnet --help"));
}

TEST_CASE("a bad flag is refused by name") {
  const Workspace dir;
  for (const std::string flag :
       {"--epochs 0", "--epochs 1.5", "--epochs 99999999999999999999", "--seed -1", "--rule adam",
        "--transport tcp", "--device gpu", "--device cuda:x", "--device cuda:99", "--precision fp8",
        "--input 6x6", "--rate-scale nan", "--warmup 2", "--warmup x", "--clip-ratio 0.5",
        "--worker-timeout 0", "--disable-pass all", "--epohcs 3"}) {
    CHECK_THAT(dir.refuse(train() + flag), ContainsSubstring(flag.substr(0, flag.find(' '))));
  }
  CHECK_THAT(dir.refuse("fastnet train net.cfg --data data"),
             ContainsSubstring("--checkpoint-dir"));
  CHECK_THAT(dir.refuse("fastnet train net.cfg --checkpoint-dir r"), ContainsSubstring("--data"));
  CHECK_THAT(dir.refuse("fastnet train no.cfg --data data --checkpoint-dir r"),
             ContainsSubstring("no.cfg"));
  CHECK_THAT(dir.refuse("fastnet bench net.cfg"), ContainsSubstring("--input"));
}

TEST_CASE("a misspelt flag or command gets a suggestion") {
  const Workspace dir;
  dir.write("run.yaml", "epoch: 3\n");
  for (const char* mistake : {"--epoch 3", "--epohcs=3", "--config run.yaml"}) {
    CHECK_THAT(dir.refuse(train() + mistake), ContainsSubstring(R"(did you mean "--epochs"?)"));
  }
  CHECK_THAT(dir.refuse("fastnet trian net.cfg"), ContainsSubstring(R"(did you mean "train"?)"));
  CHECK_THAT(dir.refuse(train() + "more.cfg"),
             ContainsSubstring(R"(argument, such as "more.cfg")"));
}

TEST_CASE("under mpirun, a command for one process speaks once") {
  const Workspace dir;
  dir.succeed(train() + "--device cpu --stop-after 0");
  const std::string shape = " net.cfg --input 1x6x6 --classes 3";
  for (const std::string& command : {"inspect" + shape, std::string("pack data data.pack"),
                                     std::string("eval run --device cpu --threads 1")}) {
    CHECK(dir.succeed(mpirun(3) + "fastnet " + command).out ==
          dir.succeed("fastnet " + command).out);
  }
  for (const char* command : {"eval none", "report none", "pack none out", "export none a.onnx"}) {
    CHECK(occurrences(dir.refuse(mpirun(3) + "fastnet " + command), "error: none") == 1);
  }
}

TEST_CASE("no command's output replaces a file of another kind") {
  const Workspace dir;
  dir.succeed(train() + "--device cpu --stop-after 0");
  const std::string weights = "run/latest/weights.safetensors";
  const std::string before = dir.read(weights);
  for (const char* command : {"export run ", "report run --output ", "pack data "}) {
    CHECK_THAT(dir.refuse("fastnet " + (command + weights)), ContainsSubstring("name a new file"));
  }
  CHECK(dir.read(weights) == before);

  dir.write("arrays/train_labels.npy", "mine");
  CHECK_THAT(dir.refuse(train() + "--output_dir arrays"), ContainsSubstring("would be replaced"));
  CHECK(dir.read("arrays/train_labels.npy") == "mine");
}

TEST_CASE("flags come from a config file, and the command line wins") {
  const Workspace dir;
  dir.write("run.yaml",
            "data: data\ncheckpoint_dir: run\nepochs: 5\nbatch-size: 8\ndevice: cpu\n"
            "deterministic: true\nmirror: true\ndisable-pass: [fuse, pool-first]\n");
  dir.succeed("fastnet train net.cfg --config run.yaml --epochs 2 --threads 1");
  CHECK(dir.outcome()["steps"] == 2 * kStepsPerEpoch);
  CHECK_THAT(dir.read("run/latest/manifest.yaml"),
             ContainsSubstring("deterministic: true") && ContainsSubstring("mirror: true"));

  dir.write("original.yaml",
            "param_file: net.cfg\ndata_dir: data\ncheckpoint_dir: runs\ntest_id: 7\nnum_epoch: 1\n"
            "batch_size: 8\n");
  dir.succeed("fastnet train --config original.yaml --device cpu --threads 1");
  CHECK(dir.outcome("runs/7")["steps"] == kStepsPerEpoch);

  for (const char* second_line :
       {"epohcs: 3", "epochs: many", "epochs: {a: 1}", "epochs:", "seed: 2", "epochs: [1, 2]",
        "epochs: ]", "deterministic: perhaps"}) {
    dir.write("bad.yaml", fmt::format("seed: 1\n{}\n", second_line));
    CHECK_THAT(dir.refuse(train() + "--config bad.yaml"), ContainsSubstring("bad.yaml:2"));
  }
  CHECK_THAT(dir.refuse(train() + "--config none.yaml"), ContainsSubstring("none.yaml"));
}

TEST_CASE("a config file means what the command line would") {
  const Workspace dir;
  dir.write("run.yaml",
            "data: data\ncheckpoint-dir: ~/runs\nno-mirror: true\nepochs: 3\ndevice: cpu\n---\n");
  dir.succeed("HOME=home fastnet train net.cfg --config run.yaml --num_epoch 5 --stop-after 0");
  CHECK_THAT(dir.read("home/runs/latest/manifest.yaml"),
             ContainsSubstring("mirror: false") && ContainsSubstring("epochs: 5"));

  const auto refusal = [&](const std::string& text) {
    dir.write("bad.yaml", text);
    return dir.refuse(train() + "--config bad.yaml");
  };
  CHECK_THAT(refusal("mirror: ture"), ContainsSubstring("bad.yaml:1: mirror is true or false"));
  CHECK_THAT(refusal("train-range: [1, 5, 9]"),
             ContainsSubstring("IDX files, which have no ranges"));
  std::string keys;
  std::string aliases = "data: &long " + std::string(1000, 'x') + "\nset: [";
  for (int i = 0; i < 2000; ++i) {
    keys += fmt::format("k{}: 1\n", i);
    aliases += "*long,";
  }
  CHECK_THAT(refusal(keys), ContainsSubstring("past the limit of 1000"));
  CHECK_THAT(refusal(aliases + "]"), ContainsSubstring("aliases make the values longer"));
  CHECK_THAT(refusal("set: &a [x, x]\nplugin: [*a, *a]"), ContainsSubstring("bad.yaml:2"));
}

TEST_CASE("train learns, and eval repeats its last test") {
  const Workspace dir;
  const Finished trained = dir.succeed(train() + "--device cpu --epochs 4 --json");
  CHECK(Json::parse(trained.out) == dir.outcome());
  CHECK(dir.outcome()["status"] == "finished");
  CHECK(dir.outcome()["samples"] == 4 * kTrainSamples);
  CHECK(dir.outcome()["test_accuracy"] > 0.9);
  CHECK(trained.err.find('\r') == std::string::npos);

  const std::vector<Json> reports = dir.metrics();
  REQUIRE(reports.size() == 4);
  CHECK(reports[3]["step"] == 4 * kStepsPerEpoch);
  CHECK(reports[3]["epoch"] == 4);
  CHECK(reports[3]["loss"] < reports[0]["loss"]);

  const auto eval = [&dir](const std::string& what) {
    return Json::parse(dir.succeed("fastnet eval --device cpu --threads 1 --json " + what).out);
  };
  const Json scores = eval("run --data data");
  CHECK(scores["samples"] == kTestSamples);
  CHECK(scores["accuracy"] == reports[3]["test_accuracy"]);
  CHECK(scores["top5_accuracy"] == 1);
  CHECK(scores["loss"] == reports[3]["test_loss"]);
  CHECK(eval("run/step-000000039 --batch-size 100")["loss"].get<double>() ==
        Approx(reports[2]["test_loss"].get<double>()).epsilon(1e-4));
}

TEST_CASE("a terminal gets a progress bar with the time left") {
  const Workspace dir;
  SKIP_UNLESS(dir.run("script -qec true /dev/null").status == 0, "there is no working `script`");
  const std::string command = train() + "--device cpu --epochs 2";
  const std::string shown = dir.succeed(fmt::format("script -qec '{}' /dev/null", command)).out;
  CHECK_THAT(shown, ContainsSubstring("] epoch 0.") && ContainsSubstring(" left\r\033[K"));
}

TEST_CASE("bench times applied updates, and profiles each op") {
  const Workspace dir;
  const Json result = Json::parse(dir.succeed(kBench + std::string("--json --profile")).out);
  CHECK(result["images_per_second"].get<double>() * result["ms_per_step"].get<double>() ==
        Approx(128 * 1000));
  CHECK(result["peak_device_bytes"] > 0);
  CHECK(result["transport"] == "none");
  CHECK(result["busiest_master_bytes_per_step"] == 0);
  CHECK(result["updates_rejected"] == 0);
  CHECK(result["profile"].back()["name"] == "update");

  const Json unfused =
      Json::parse(dir.succeed(kBench + std::string("--json --profile --disable-pass fuse")).out);
  CHECK(unfused["profile"].size() > result["profile"].size());
  CHECK_THAT(dir.succeed(kBench + std::string("--rate-scale 1e12")).err,
             ContainsSubstring("were not finite"));
}

TEST_CASE("bench counts the bytes that the master moves") {
  const Workspace dir;
  const Json result = Json::parse(dir.succeed(mpirun(2) + kBench + "--json --transport host").out);
  CHECK(result["transport"] == "host");
  // The six tensors are padded to 3328 floats, which go both ways.
  CHECK(result["busiest_master_bytes_per_step"] == 2 * 3328 * sizeof(float));
}

TEST_CASE("doctor times every transport") {
  const Workspace dir;
  const Json found = Json::parse(
      dir.succeed(mpirun(3) + "fastnet doctor --device cpu --max-bytes 5000 --json").out);
  CHECK(found["message_bytes"] == Json{1024, 5000});
  for (const char* key : {"ipc_round_trip_ms", "device_round_trip_ms", "host_round_trip_ms"}) {
    CHECK(found[key].size() == 2);
  }
  CHECK_THAT(found["advice"].dump(), ContainsSubstring("--with-ft ulfm"));
}

TEST_CASE("a huge rate ends the run before anything that is not finite is saved") {
  const Workspace dir;
  dir.succeed(train() + "--device cpu --stop-after 5");
  const Finished failed = dir.run(train() + "--device cpu --rate-scale 1e12");
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring("the gradient of rank 0 is not finite, 3 times"));
  CHECK(dir.outcome()["status"] == "failed");
  dir.finish_and_count();
}

TEST_CASE("an absurd batch size fails with the size that it asked for") {
  const Workspace dir;
  const Finished failed = dir.run(
      "sh -c 'ulimit -v 8000000 && exec fastnet bench net.cfg --input 1x60x60 --classes 3 "
      "--device cpu --threads 1 --batch-size 50000'");
  SKIP_UNLESS(failed.err.find("Sanitizer") == std::string::npos, "sanitizers need more addresses");
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring("cannot allocate") && ContainsSubstring("GiB"));
}

}  // namespace
}  // namespace fastnet::test
