#include <algorithm>

#include "parser/net_spec.h"
#include "parser/text.h"
#include "tests/support/catch.h"

namespace fastnet::parser {
namespace {

// Each `|` stands for a line's end. The file starts with a data layer "x", on lines 1 and 2.
SourceFile file_of(std::string text) {
  std::ranges::replace(text, '|', '\n');
  return {"f",
          "[x]\ntype=data\n" + text + "\n[end]\ntype=t\n[DEFAULT]\ngpu=0\n[z]\ntype=t\ninputs=x"};
}

// Each layer up to "end" as "name(inputs) key=value ...;", or else the diagnostics.
std::string layers_of(const SourceFile& file) {
  Diagnostics diagnostics;
  NetSpec spec = parse_network({file}, diagnostics);
  std::string out;
  for (LayerSpec& layer : spec.layers) {
    if (layer.is_data() || layer.name == "z" || diagnostics.failed()) continue;
    std::vector<std::string> inputs;
    for (const int input : layer.inputs) inputs.push_back(spec.layers[input].name);
    out += layer.name + "(" + join(inputs, ",") + ")";
    for (auto& [key, entry] : layer.definition.entries) {
      if (key == "type" || key == "inputs") continue;
      out += " " + key + "=" + layer.definition.use(entry, diagnostics).value_or("?");
    }
    out += "; ";
  }
  return out + diagnostics.report();
}

std::string expand(const std::string& text) {
  const SourceFile file = file_of(text);
  std::string layers = layers_of(file);
  Diagnostics diagnostics;
  const std::string printed = expanded_text(file, diagnostics);
  if (layers.find("f:") == std::string::npos) CHECK(layers_of({"f", printed}) == layers);
  return layers;
}

const std::string kPair =
    "[block pair]|w=|k=%(w + 1)s|  [.a]|  type=t|  w=%(w)s|  [.b]|  type=t|  k=%(k)s|";

TEST_CASE("a block's members get the name, inputs and arguments of its use") {
  CHECK(
      expand(kPair + "[p]|type=pair|inputs=x|w=2|[q]|type=pair|W=3|k=5%%|[r]|type=t|inputs=p,q") ==
      "p.a(x) w=2; p.b(p.a) k=3; q.a(p.b) w=3; q.b(q.a) k=5%; r(p.b,q.b); end(r); ");
  CHECK(expand("[u]|type=outer|inputs=x|[block outer]|[.%(1 + 1)s]|type=pair|w=7|[.]|type=t|"
               "inputs=.2,input|from=%(name)s.2.a|" +
               kPair) == "u.2.a(x) w=7; u.2.b(u.2.a) k=8; u(u.2.b,x) from=u.2.a; end(u); ");
  CHECK(expand("[block b]|[.]|type=t|[.last]|type=t|[u]|type=b|inputs=x|[r]|type=t|inputs=u") ==
        "u(x); u.last(u); r(u.last); end(r); ");
  CHECK(expand("[a]|type=t|inputs=x|[block swap]|[.]|type=t|inputs=input[1],input[0]|"
               "[s]|type=swap|inputs=x,a") == "a(x); s(a,x); end(s); ");
}

TEST_CASE("a member that is left out hands on its first input") {
  const std::string block =
      "[block b]|on=|[.main]|type=t|[.side]|if=on|type=t|inputs=input|[.]|if=i > 0|type=t|"
      "inputs=.main,.side|";
  CHECK(expand(block + "[u]|type=b|inputs=x|repeat=3|on=no,false,1") ==
        "u.0.main(x); u.1.main(u.0.main); u.1(u.1.main,u.0.main); u.2.main(u.1); u.2.side(u.1); "
        "u.2(u.2.main,u.2.side); end(u.2); ");
}

TEST_CASE("repetition counts copies and stages") {
  const std::string block = "[block b]|w=|[.]|type=t|w=%(w)s:%(n)s|";
  CHECK(expand(block + "[s]|type=b|inputs=x|repeat=2,0,1|w=4,5,%(i + 6)s|[r]|type=t|inputs=s") ==
        "s.0.0(x) w=4:0; s.0.1(s.0.0) w=4:1; s.2.0(s.0.1) w=6:2; r(s.2.0); end(r); ");
  CHECK(expand("[c%(i + 1)s]|type=t|inputs=x|repeat=2|k=%(2 ^ i)s") ==
        "c1(x) k=1; c2(c1) k=2; end(c2); ");
  CHECK(expand(block + "[s]|type=b|inputs=x|repeat=0|w=1") == "end(x); ");
}

TEST_CASE("a file that only looks as if it had blocks reads as it always did") {
  CHECK(expand("[block 1]|type=t|inputs=x|repeat=2|if=0|[a%(i)s]|type=t|[.b]|type=t") ==
        "block 1(x) if=0 repeat=2; a%(i)s(block 1); .b(a%(i)s); end(.b); ");
}

TEST_CASE("arithmetic in a value") {
  const auto value = [](const std::string& text) {
    return expand("[a]|type=t|inputs=x|exp=30|k=%(" + text + ")s");
  };
  CHECK_THAT(value("0.1 * exp"), ContainsSubstring("k=3;"));
  CHECK_THAT(value("max(8, floor((exp + 4) / 8) * 8)"), ContainsSubstring("k=32;"));
  CHECK_THAT(value("mod(exp, 2) == 0 && exp > 1 ? -0 : 1"), ContainsSubstring("k=0;"));
  CHECK_THAT(value("exp = 1"),
             ContainsSubstring("f:7: layer \"a\": k has \"exp = 1\", which cannot"));
  CHECK_THAT(value("1 / 0"), ContainsSubstring("not finite"));
  CHECK_THAT(value("1 +"), ContainsSubstring("cannot be worked out"));
  CHECK_THAT(value("type + 1"), ContainsSubstring("needs a number for type, which is \"t\""));
  CHECK_THAT(value("k + 1"), ContainsSubstring("refers to itself"));
  CHECK_THAT(value("2 * nothing"), ContainsSubstring("uses \"nothing\", which is not here"));
}

TEST_CASE("a mistake in a block is reported once, with its line and its use") {
  CHECK(
      expand("[block b]|[.a]|type=t|inputs=.c|[block c]|[.d]|type=b|[u]|type=c|repeat=9") ==
      "f:6: in block \"b\" used at line 8, in block \"c\" used at line 10: layer \"u.0.d.a\" reads "
      "\"u.0.d.c\", but no layer has that name");
  CHECK(expand(kPair + "[p]|type=pair") == "f:12: block \"pair\" needs a value for w");
  CHECK(expand(kPair + "[p]|type=pair|w=1|neuron=relu") ==
        "f:15: block \"pair\" has no argument \"neuron\"; it takes k, w");
  CHECK_THAT(expand(kPair + "[p]|type=pair|repeat=3|w=1,2"),
             ContainsSubstring("f:15: w has 2 values; give one, or one for each copy"));
  CHECK_THAT(expand(kPair + "[p]|type=pair|repeat=-1"), ContainsSubstring("f:14: repeat must be"));
  CHECK_THAT(expand(kPair + "[p]|type=pair|w=1|[p.a]|type=t"),
             ContainsSubstring("f:15: there is already a layer \"p.a\", from line 6"));
  CHECK_THAT(expand(kPair + kPair),
             ContainsSubstring("f:12: block \"pair\" repeats that of line 3"));
  CHECK_THAT(expand("[block b]|[.]|type=t|inputs=input|[u]|type=b"),
             ContainsSubstring("name the block's inputs where it is used"));
}

TEST_CASE("expansion has limits") {
  CHECK_THAT(expand("[block b]|[.a]|type=b|[u]|type=b"), ContainsSubstring("\"b\" uses itself"));
  CHECK_THAT(expand("[c%(n)s]|type=t|repeat=10000,1"), ContainsSubstring("limit of 10000"));
  CHECK_THAT(expand("[block b]|[.a]|repeat=9999|if=0|k=" + std::string(9000, 'x') +
                    "|[u]|type=b|repeat=9999"),
             ContainsSubstring("limit of 8 MiB"));
  std::string deep = "[u]|type=b0|";
  for (int i = 0; i < 20; ++i) {
    deep += "[block b" + std::to_string(i) + "]|[.a]|type=b" + std::to_string(i + 1) + "|";
  }
  CHECK_THAT(expand(deep), ContainsSubstring("deeper than the limit of 16"));
}

}  // namespace
}  // namespace fastnet::parser
