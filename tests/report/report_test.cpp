#include <fmt/core.h>
#include <png.h>

#include <cmath>
#include <filesystem>

#include "fastnet/core/bytes.h"
#include "fastnet/report/chart.h"
#include "fastnet/report/confusion.h"
#include "fastnet/report/filters.h"
#include "fastnet/report/html.h"
#include "fastnet/report/page.h"
#include "fastnet/report/tensorboard.h"
#include "tests/support/catch.h"
#include "tests/support/mutate.h"
#include "tests/support/networks.h"
#include "tests/support/paths.h"
#include "tests/support/workspace.h"

using namespace fastnet;
using namespace fastnet::test;

namespace {

const std::string kLine =
    R"({"step":8,"epoch":0.5,"loss":2.5,"accuracy":null,"images_per_second":100.0,"steps":4,)"
    R"("worker_ranks":[1,3],"worker_steps":[3,1],"worker_staleness":[0.25,3.0]})";

const std::string kMarkup = "<b>a&amp;\"'</b>";
const std::string kEscaped = "&lt;b&gt;a&amp;amp;&quot;&#39;&lt;/b&gt;";

std::vector<std::string> event_files(const std::string& run) {
  std::vector<std::string> files;
  for (const DirectoryEntry& entry : list_directory(run)) {
    if (entry.name.starts_with("events.out.tfevents.")) files.push_back(run + "/" + entry.name);
  }
  return files;
}

bool is_drawable(const std::string& html) {
  const std::string figures = html.substr(std::min(html.find("<figure"), html.size()));
  return occurrences(figures, "nan") + occurrences(figures, "inf") == 0;
}

}  // namespace

TEST_CASE("A line of metrics gives each worker its share of the throughput") {
  const report::Reading reading = report::parse_reading(kLine).value();
  CHECK(reading.step == 8);
  CHECK(reading.figures.at("loss") == 2.5);
  CHECK_FALSE(reading.figures.contains("accuracy"));
  CHECK(reading.workers.at(1).at("images_per_second") == 75);
  CHECK(reading.workers.at(3) ==
        report::Figures{{"images_per_second", 25}, {"staleness", 3}, {"steps", 1}});
}

TEST_CASE("A history counts damaged lines, but not one that is still being written") {
  const TempDir run;
  CHECK(report::read_history(run.path()).readings.empty());
  run.write("metrics.jsonl",
            kLine + "\r\n\n[1]\n{\"step\":\"x\"}\n" + kLine + "\n" + kLine.substr(0, 30));
  run.write("outcome.json", R"({"status":"running","reason":7})");
  const report::History history = report::read_history(run.path());
  CHECK(history.readings.size() == 2);
  CHECK(history.damaged_lines == 2);
  CHECK(history.status == "running");
  CHECK_THAT(report::make_page("run", history, {}), ContainsSubstring("left out: 2"));
}

TEST_CASE("Any metrics make a page") {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string line = mutate(kLine, random);
    INFO(line);
    report::History history;
    if (const auto reading = report::parse_reading(line)) history.readings = {*reading};
    REQUIRE(is_drawable(report::make_page("run", history, {})));
  }
}

TEST_CASE("A chart fits its axes to any values, and stays small") {
  CHECK(report::draw_chart({"Loss", "epoch", {{"empty"}}}).empty());
  const std::string plain = report::draw_chart({"Loss", "epoch", {{"a", {{0, 0}, {2, 30}}}}});
  CHECK_THAT(plain, ContainsSubstring(R"(points="58.0,220.0 464.0,10.0 ")"));
  for (const double y : {0.0, -5.0, 1e-300, 1e-20, 100.0, 1e38}) {
    for (const bool from_zero : {true, false}) {
      const std::string chart = report::draw_chart({"", "", {{"a", {{y, y}, {y, y}}}}, from_zero});
      CHECK(is_drawable(chart));
      CHECK(occurrences(chart, "<text") <= 24);
    }
  }
  report::Curve long_curve;
  for (int i = 0; i < 100'000; ++i) long_curve.points.push_back({i / 10.0, std::sin(i)});
  CHECK(report::draw_chart({"", "", {long_curve}}).size() < 10'000);
}

TEST_CASE("A confusion matrix has true classes in its rows, and their names as text") {
  report::Confusion confusion({"cat", kMarkup});
  for (const int predicted : {0, 0, 0, 1}) confusion.add(0, predicted);
  const std::string html = confusion.html();
  CHECK_THAT(html, ContainsSubstring("3 of 4 test images"));
  CHECK_THAT(html, ContainsSubstring(R"(cat</th><td class="right" style="--shade:0.87">3</td>)"
                                     R"(<td class="wrong" style="--shade:0.50">1</td><td>75.0%)"));
  CHECK(occurrences(html, kEscaped) == 4);
  CHECK(occurrences(html, "<b>") + occurrences(html, "others") == 0);
}

TEST_CASE("A large confusion matrix shows the classes that are confused most") {
  std::vector<std::string> classes(1000);
  for (size_t i = 0; i < classes.size(); ++i) classes[i] = fmt::format("class{}", i);
  report::Confusion confusion(classes);
  for (int i = 0; i < 1000; ++i) confusion.add(i, i + 1);  // the last is beyond the classes
  for (int i = 0; i < 5; ++i) confusion.add(700, 900);
  const std::string html = confusion.html();
  CHECK(occurrences(html, "<tr><th") == 24);
  for (const char* shown : {">class700<", ">class900<", "others", "24 most confused of 1000"}) {
    CHECK_THAT(html, ContainsSubstring(shown));
  }
}

TEST_CASE("Base64 gives the results of its standard") {
  CHECK(report::base64("").empty());
  CHECK(report::base64("f") == "Zg==");
  CHECK(report::base64("fo") == "Zm8=");
  CHECK(report::base64("foobar") == "Zm9vYmFy");
  CHECK(report::base64("\xff\xfe\xfd") == "//79");
}

TEST_CASE("A filter's picture has its weights where the filter has them") {
  const Network network = network_of(
      kHead + "[c] type=conv inputs=image channels=3 filters=2 filterSize=2 initW=0.1" + kTail,
      {.input = {3, 4, 4}, .classes = 3});
  std::vector<float> weights(network.params().size());
  const ParamInfo& param = param_of(network, "c.weight");
  weights[param.offset + param.row.index(0, 0, 1)] = 0.5F;   // red, top right
  weights[param.offset + param.row.index(2, 1, 0)] = -0.5F;  // blue, bottom left
  const std::string html = report::draw_filters(network, weights);
  CHECK(occurrences(html, "<img") == 2);

  const std::array<uint8_t, 12> pixels{128, 128, 128, 255, 128, 128, 128, 128, 1, 128, 128, 128};
  png_image image{.version = PNG_IMAGE_VERSION, .width = 2, .height = 2, .format = PNG_FORMAT_RGB};
  std::string png(1000, '\0');
  png_alloc_size_t bytes = png.size();
  REQUIRE(png_image_write_to_memory(&image, png.data(), &bytes, 0, pixels.data(), 0, nullptr) != 0);
  CHECK_THAT(html, ContainsSubstring(report::base64(png.substr(0, bytes))));
}

TEST_CASE("An event file is a row of checksummed records") {
  const TempDir run;
  report::EventLog log(run.path(), 0);
  CHECK(event_files(run.path()).empty());
  log.add(checkpoint::Record()
              .set("step", int64_t{300})
              .set("test_loss", 0.5)
              .set("loss", std::nan("")));

  const std::string bytes = read_file(event_files(run.path()).at(0), 1000);
  ByteReader reader(bytes, "events");
  std::vector<std::string> events;
  while (!reader.rest().empty()) {
    const auto length = reader.get<uint64_t>();
    const auto checksum = reader.get<uint32_t>();
    if (events.empty()) CHECK(checksum == 0x2dd89b12U);  // as TensorBoard's writer has it for 26
    events.emplace_back(reader.take(length).substr(9));  // without the time
    reader.get<uint32_t>();
  }
  using namespace std::string_literals;
  CHECK(events == std::vector{"\x10\x00\x1a\x0d"
                              "brain.Event:2"s,
                              "\x10\x01\x3a\x02\x08\x01"s,
                              "\x10\xac\x02\x2a\x12\x0a\x10\x0a\x09test/loss\x15\0\0\0\x3f"s});
}

TEST_CASE("A report shows a run, and leaves a note for what it cannot show") {
  const Workspace here;
  here.edit("net.cfg", "[conv1]", "[" + kMarkup + "]");
  here.succeed(train() + "--epochs 2 --device cpu");
  const auto page = [&](const std::string& flags, const std::string& prefix = "") {
    CHECK(here.succeed(prefix + "fastnet report run --device cpu " + flags).out ==
          "run/report.html\n");
    return here.read("run/report.html");
  };
  const std::string whole = page("");
  const auto right = std::lround(here.outcome()["test_accuracy"].get<double>() * kTestSamples);
  CHECK_THAT(whole, ContainsSubstring(fmt::format("{} of {} test images", right, kTestSamples)));
  CHECK(occurrences(whole, "<figure") == 5);
  CHECK(occurrences(whole, "src=\"data:image/png") == 8);
  CHECK(occurrences(whole, "src=") == 8);
  CHECK_THAT(whole, ContainsSubstring("<code>" + kEscaped + "</code>"));
  CHECK(occurrences(whole, "<b>") + occurrences(whole, "<script") + occurrences(whole, "href=") ==
        0);
  CHECK(event_files(here / "run").size() == 1);

  CHECK_THAT(page("--samples 10"), ContainsSubstring(" of 10 test images"));
  CHECK(occurrences(page("--samples 0"), "Confusion") == 0);
  CHECK_THAT(page("", "env PATH='" + bin_dir() + "' "), ContainsSubstring("needs Graphviz"));

  std::filesystem::rename(here / "data", here / "moved");
  CHECK_THAT(page(""), ContainsSubstring("Left out"));
  CHECK(page("--data moved") == whole);
  CHECK_THAT(here.refuse("fastnet report run --device cpu --data data"), ContainsSubstring("data"));

  for (const char* step : {"step-000000013", "step-000000026"}) {
    here.write(fmt::format("run/{}/weights.safetensors", step), "damaged");
  }
  CHECK(occurrences(page(""), "<figure") == 5);
}

TEST_CASE("A report can be made of a run in progress") {
  const Workspace here;
  const Process training =
      here.start(train() + "--epochs 1000000 --save-every 1000000 --device cpu");
  here.wait_for_progress();
  here.succeed("fastnet report run --output page.html");
  for (const char* shown : {"<dd>running</dd>", "<polyline", "has not saved a checkpoint"}) {
    CHECK_THAT(here.read("page.html"), ContainsSubstring(shown));
  }
  CHECK_FALSE(here.has("run/report.html"));
}

TEST_CASE("A report is refused for what is not a run") {
  const Workspace here;
  here.succeed(train() + "--stop-after 0 --device cpu");
  CHECK_THAT(here.refuse("fastnet report nowhere"), ContainsSubstring("not a run directory"));
  CHECK_THAT(here.refuse("fastnet report data"), ContainsSubstring("not a run directory"));
  CHECK_THAT(here.refuse("fastnet report run/latest"), ContainsSubstring("is one checkpoint"));
  CHECK_THAT(here.refuse("fastnet report run --samples -1"), ContainsSubstring("--samples"));
  CHECK_THAT(here.refuse("fastnet report run --samples 0 --output no/such/page.html"),
             ContainsSubstring("--output"));
}

TEST_CASE("TensorBoard reads what metrics.jsonl holds, also after steps were taken again",
          "[.slow]") {
  const Workspace here;
  here.succeed(mpirun(3) + train() + "--epochs 3 --report-every 4 --stop-after 30 --device cpu");
  std::filesystem::remove_all(here / "run/step-000000030");
  here.succeed(mpirun(3) + "fastnet train --resume run");
  const Json scalars = Json::parse(
      here.succeed("python3 '" + source_dir() + "/tests/oracles/read_events.py' run").out);

  Json losses = Json::array();
  for (const Json& line : here.metrics())
    losses.push_back({line["step"], line["loss"].get<float>()});
  CHECK(scalars["train/loss"] == losses);
  CHECK(scalars["test/accuracy"].size() == 3);
  CHECK(scalars.contains("worker_staleness/2"));
}
