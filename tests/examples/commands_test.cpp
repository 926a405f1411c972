// The commands that take a network or a plug-in, run as a user runs them.

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/core/bytes.h"
#include "fastnet/core/file.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/support/skip.h"
#include "tests/support/workspace.h"

namespace fastnet::test {
namespace {

const std::string kShape = " --input 1x6x6 --classes 3";

std::string plugin(const std::string& name) {
  return " --plugin '" + bin_dir() + "/../lib/lib" + name + ".so'";
}

std::string example(const std::string& name) {
  std::string cfg = read_file(source_dir() + "/examples/" + name + "/net.cfg", 1 << 20);
  return cfg.replace(cfg.find("outputs=10"), 10, "outputs=3");
}

TEST_CASE("inspect lists and draws a network") {
  const Workspace w;
  w.write("a.cfg", "[<i>&amp;\"]\ntype=fc\noutputSize=3\n[p]\ntype=softmax");
  const std::string inspect = "fastnet inspect a.cfg" + kShape;
  CHECK(w.succeed(inspect + " --format tsv").out ==
        "layer\tchannels\theight\twidth\tparameters\ttype\tflops\toutput_bytes\n"
        "<i>&amp;\"\t3\t1\t1\t111\tfc\t216\t12\np\t3\t1\t1\t0\tsoftmax\t0\t12\n");
  CHECK(Json::parse(w.succeed(inspect + " --json").out)["parameters"] == 111);
  CHECK_THAT(w.succeed(inspect).out, ContainsSubstring("total"));
  CHECK_THAT(w.refuse("fastnet inspect none.cfg" + kShape), ContainsSubstring("none.cfg"));
  SKIP_UNLESS(w.run("dot -V").status == 0, "Graphviz is not installed");
  CHECK_THAT(w.succeed(inspect + " --format svg").out,
             ContainsSubstring(">&lt;i&gt;&amp;amp;&quot;</text>"));
}

TEST_CASE("check fails on a wrong gradient, and names its layer and tensor") {
  const Workspace w;
  const std::string check = "fastnet check a.cfg --device cpu" + kShape + plugin("trial_layers");
  w.write("a.cfg",
          "[f]\ntype=fc\noutputSize=3\n[act]\ntype=trial.square\nfault=none\n[p]\ntype=softmax");
  CHECK(Json::parse(w.succeed(check + " --json").out)["passed"] == true);
  w.edit("a.cfg", "none", "param");
  const Finished failed = w.run(check);
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring("layer \"act\": the gradient of act.gain is wrong"));
}

TEST_CASE("each example trains under mpirun, and resumes only with its plug-in") {
  const std::string name = GENERATE("layer_norm", "swish", "pixel_shuffle", "focal_loss");
  const Workspace w;
  w.write("a.cfg", example(name));
  w.succeed(mpirun(2) +
            "fastnet train a.cfg --data data --checkpoint-dir run --batch-size 8 --epochs 6 "
            "--stop-after 20" +
            plugin(name));
  CHECK_THAT(w.refuse("fastnet train --resume run"), ContainsSubstring("--plugin"));
  w.succeed("fastnet train --resume run" + plugin(name));
  CHECK(w.outcome()["test_accuracy"] > 0.9);
  if (name != "swish") return;
  const checkpoint::Tensors weights = checkpoint::load(w / "run").checkpoint.weights;
  REQUIRE(checkpoint::find_tensor(weights, "act1.beta") != nullptr);
  CHECK(checkpoint::find_tensor(weights, "act1.beta")->values[0] != 1.5F);
  CHECK_THAT(w.refuse("fastnet export run a.onnx" + plugin(name)),
             ContainsSubstring("layer \"act1\" cannot be exported"));
}

TEST_CASE("ranks with different plug-ins are refused") {
  const Workspace w;
  w.write("a.cfg", example("swish"));
  const std::string rank = "fastnet train a.cfg --data data --checkpoint-dir run";
  CHECK_THAT(
      w.refuse(mpirun(1) + rank + plugin("swish") + " : -n 1 " + rank + plugin("focal_loss")),
      ContainsSubstring("plug-ins differ"));
}

TEST_CASE("a program of one's own trains with the layer that it holds") {
  const Workspace w;
  w.write("a.cfg", example("swish"));
  CHECK_THAT(w.succeed(mpirun(2) + "own_main a.cfg data run").out,
             ContainsSubstring("finished after 101 samples"));
}

TEST_CASE("batch norm's statistics and the .cfg's preprocessing reach the checkpoint") {
  const Workspace w;
  w.write("a.cfg",
          "[DEFAULT]\noptimizer=adamw\nepsW=0.01\nmomW=0.9\n[d]\ntype=data\ndataIdx=0\ncrop="
          "random\nborder=1\nmean=7\nstd=2\n"
          "[b]\ntype=batchnorm\n[f]\ntype=fc\noutputSize=3\n[p]\ntype=softmax");
  w.succeed(mpirun(3) +
            "fastnet train a.cfg --data data --checkpoint-dir run --batch-size 8 --epochs 8");
  const checkpoint::Checkpoint saved = checkpoint::load(w / "run").checkpoint;
  CHECK(saved.preprocessing.padding == 1);
  CHECK(saved.preprocessing.normalization.mean == std::vector<float>(36, 7));
  CHECK(checkpoint::find_tensor(saved.weights, "b.running_var")->values[0] > 100);
  CHECK(w.outcome()["test_accuracy"] > 0.8);
  CHECK(Json::parse(w.succeed("fastnet eval run --json").out)["accuracy"] ==
        w.outcome()["test_accuracy"]);
}

TEST_CASE("cost.dce reports each class's precision and recall") {
  const Workspace w;
  // With no weights and a bias above 0, it claims every class for every image.
  w.write("a.cfg",
          "[x]\ntype=data\ndataIdx=0\n[t]\ntype=data\ndataIdx=2\n[f]\ntype=fc\ninputs=x\noutputs="
          "3\ninitW=0\ninitB=1\nneuron=logistic\n"
          "epsW=1\nepsB=1\nmomW=0\nmomB=0\nwc=0\n[d]\ntype=cost.dce\ninputs=t,f\ncoeff=1");
  w.succeed("fastnet train a.cfg --data data --checkpoint-dir run --batch-size 8 --stop-after 0");
  const Json scores = Json::parse(w.succeed("fastnet eval run --json").out);
  CHECK(scores["cost.d.recall"] == Json{1.0, 1.0, 1.0});
  const std::vector<double> shares = scores["cost.d.precision"];
  CHECK(shares.at(0) + shares.at(1) + shares.at(2) == Approx(1));
  w.succeed("fastnet train --resume run --stop-after 14");
  CHECK_THAT(w.read("run/metrics.jsonl"), ContainsSubstring("cost.d.recall"));
}

// Half-precision weights 1, -2 and the smallest there is; a bf16 bias of the wrong size; a counter.
std::string foreign_weights() {
  ByteWriter out;
  out.put_text(R"({"module.f.weight": {"dtype": "F16", "shape": [3, 1], "data_offsets": [0, 6]},
    "module.f.bias": {"dtype": "BF16", "shape": [1], "data_offsets": [6, 8]},
    "module.g.bias": {"dtype": "BF16", "shape": [1], "data_offsets": [8, 10]},
    "module.count": {"dtype": "I16", "shape": [], "data_offsets": [10, 12]}})");
  for (const int bits : {0x3c00, 0xc000, 1, 0x3f80, 0x3f80, 9})
    out.put(static_cast<uint16_t>(bits));
  return out.bytes();
}

TEST_CASE("import takes what matches and lists the rest, and the result can be fine-tuned") {
  const Workspace w;
  w.write("a.cfg", "[g0]\ntype=globalpool\n[f]\ntype=fc\noutputSize=3\n[p]\ntype=softmax");
  w.write("w.safetensors", foreign_weights());
  w.write("names.txt", "cat\r\ndog\r\neel\r\n");
  const std::string import =
      "fastnet import a.cfg w.safetensors from --class-names names.txt" + kShape;
  const std::string report = w.succeed(import).out;
  CHECK_THAT(report, ContainsSubstring("not imported: f.bias is 3 here but 1"));
  CHECK_THAT(report, ContainsSubstring("not used: \"g.bias\"\nimported 1 of 2"));
  const checkpoint::Checkpoint saved = checkpoint::load(w / "from").checkpoint;
  CHECK(saved.weights.at(0).values == std::vector<float>{1, -2, 0x1p-24F});
  CHECK(saved.classes == std::vector<std::string>{"cat", "dog", "eel"});
  CHECK_THAT(w.refuse(import), ContainsSubstring("already holds a run"));
  CHECK_THAT(w.refuse("fastnet import net.cfg w.safetensors other" + kShape),
             ContainsSubstring("no tensor matches"));
  CHECK_THAT(
      w.succeed("fastnet train a.cfg --init-from from --data data --checkpoint-dir run --epochs 1")
          .err,
      ContainsSubstring("2 of 2 tensors"));

  const Finished exported = w.run("fastnet export from a.onnx");
  SKIP_UNLESS(exported.err.find("without ONNX") == std::string::npos, "built without ONNX");
  CHECK_THAT(w.read("a.onnx"), ContainsSubstring(R"("cat")") && ContainsSubstring("Gemm"));
}

}  // namespace
}  // namespace fastnet::test
