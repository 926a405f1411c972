#include "parser/limits.h"
#include "parser/net_spec.h"
#include "parser/text.h"
#include "parser/values.h"
#include "tests/support/catch.h"

namespace fastnet::parser {
namespace {

using namespace std::string_literals;
using Lines = std::vector<std::string>;

// Each section as "[name] key=value@line ...", and then the diagnostics.
std::string read(const std::string& text, Syntax syntax = Syntax::config_parser) {
  Diagnostics diagnostics;
  SectionFile file = read_sections({"f", text}, syntax, diagnostics);
  std::string out;
  for (Section& section : file.sections) {
    out += "[" + section.name + "] ";
    for (auto& [key, entry] : section.entries) {
      out += key + "=" + section.use(entry, diagnostics).value_or("?") + "@" +
             std::to_string(entry.place.line) + " ";
    }
  }
  return out + diagnostics.report();
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xff);
    bytes += static_cast<char>(big_endian ? unit & 0xff : unit >> 8);
  }
  return bytes;
}

TEST_CASE("a file reads the same however it was saved") {
  const Lines expected{"[é€😀]", "a=1"};
  CHECK(decode_lines("[é€😀]\na=1") == expected);
  CHECK(decode_lines("[é€😀]\r\na=1") == expected);
  CHECK(decode_lines("[é€😀]\ra=1") == expected);
  CHECK(decode_lines("\xef\xbb\xbf[é€😀]\na=1") == expected);
  for (const bool big_endian : {false, true}) {
    CHECK(decode_lines(utf16(u"\ufeff[é€😀]\r\na=1", big_endian)) == expected);
    CHECK(decode_lines(utf16(u"[é€😀]\na=1", big_endian)) == expected);
  }
  CHECK(decode_lines("# caf\xe9 \xff") == Lines{"# café ÿ"});
  CHECK(decode_lines("\xff\xfe\x00\xd8x"s) == Lines{"\ufffd\ufffd"});
  CHECK(decode_lines("a\u00a0=1") == Lines{"a =1"});
}

TEST_CASE("entries, comments and continuations") {
  CHECK(read("[a] # rest\n\nInitW\t= 1 \nb: x=y:z") == "[a] b=x=y:z@4 initw=1@3 ");
  CHECK_THAT(read("[c] padding=1"),
             ContainsSubstring("f:1: warning: \"padding=1\" after a section's name has no effect"));
  CHECK(read("#c\n;c\nREM c\nrem\n[a]\n  # c\nremain=1") == "[a] remain=1@7 ");
  CHECK(read("[a]\nk=1 ;c\nl=2\t#c\nm=x#y\nn=e[a;b] ;d") ==
        "[a] k=1@2 l=2@3 m=x#y@4 n=e[a;b] ;d@5 ");
  CHECK(read("[a]\nk=1,\n  2 ;c\n\n\t3") == "[a] k=1,\n2\n3@2 ");
  CHECK(read("[a]\nk=1\n  l=2") == "[a] k=1\nl=2@2 ");
  CHECK(read("[a]\n\tk=1\n\tl=2") == "[a] k=1@2 l=2@3 ");
  CHECK(read("[a]\nk=1\n  l=2\n [b]", Syntax::flat) == "[a] k=1@2 l=2@3 [b] ");
}

TEST_CASE("substitution") {
  CHECK(read("[DEFAULT]\nw=%(N)s0\n[a]\nn=4\nk=%(w)s%%\ne=\"\"") == "[a] e=@6 k=40%@5 n=4@4 ");
  CHECK_THAT(read("[a]\nk=5%"), ContainsSubstring("f:2: layer \"a\": k has a lone %"));
  CHECK_THAT(read("[a]\nk=%(x)s"), ContainsSubstring("f:2: layer \"a\": k uses \"x\""));
  CHECK_THAT(read("[a]\nk=%(k)s%(k)s"), ContainsSubstring("refers to itself"));
}

TEST_CASE("repeats draw a warning, and mean what the dialect says") {
  const std::string text = "[a]\nk=1\n[b]\n[a]\nk=2";
  CHECK(read(text) ==
        "[a] k=2@5 [b] f:4: warning: section \"a\" repeats that of line 1 and is merged into it\n"
        "f:5: warning: key \"k\" repeats that of line 2; the last one counts");
  CHECK_THAT(read(text, Syntax::flat), ContainsSubstring("[a] k=1@2 [b] [a] k=2@5 f:4: warning"));
}

TEST_CASE("every syntax error is reported with its line") {
  const std::string report = read("k=1\n[a\nwords\n=3\n[]");
  for (const char* part :
       {"f:1: \"k\" comes before any section", "f:2: \"[a\" lacks", "f:3: cannot read \"words\"",
        "f:4: cannot read", "f:5: a section needs"}) {
    CHECK_THAT(report, ContainsSubstring(part));
  }
  CHECK_THAT(read("[a]\n\x1b[2J"), ContainsSubstring("\"\\x1b[2J\""));
  CHECK_THAT(read("\x89PNG\0\0"s), ContainsSubstring("not a text file"));
}

TEST_CASE("a refusal past a limit names it") {
  CHECK_THAT(read(std::string(kMaxFileBytes + 1, '#')), ContainsSubstring("limit of 4 MiB"));
  CHECK_THAT(read("[a]\nk=" + std::string(kMaxValueBytes + 1, '1')),
             ContainsSubstring("limit of 16384"));
  std::string text;
  for (size_t i = 0; i < kMaxLayers; ++i) text += "[" + std::to_string(i) + "]\n";
  CHECK_THAT(read(text), !ContainsSubstring("limit"));
  CHECK_THAT(read(text + "[x]"),
             ContainsSubstring("f:10001: there are more layers than the limit of 10000"));
  std::string noise;
  for (int i = 0; i < 1000; ++i) noise += "?\n";
  CHECK_THAT(read(noise), ContainsSubstring("stopped after 500 errors"));
}

TEST_CASE("values") {
  CHECK(parse_integer("-7") == -7);
  CHECK(parse_number(".75") == 0.75);
  CHECK(parse_number("+1e-3") == 1e-3);
  for (const char* bad : {"3.0", "1e3", "", "99999999999999999999"}) CHECK(!parse_integer(bad));
  for (const char* bad : {"0.1x", "nan", "inf", "0x10", "1e999", "1,5", "+-1"})
    CHECK(!parse_number(bad));
  CHECK(parse_boolean("YES") == true);
  CHECK(parse_boolean("Off") == false);
  CHECK(!parse_boolean("2"));
  CHECK(split_list("a ,\nf[1,2],") == Lines{"a", "f[1,2]", ""});
  CHECK(parse_call("tanh[1, 2]", ',').value_or(Call{}).arguments == Lines{"1", "2"});
  CHECK(!parse_call("tanh[1)", ','));
}

TEST_CASE("misspellings are one slip away") {
  for (const char* word : {"strde", "strride", "strida", "stirde", "tsride", "stride_", "strid"}) {
    CHECK(is_misspelling(word, "stride"));
  }
  for (const char* word : {"stride", "strd", "sdrite", ""}) CHECK(!is_misspelling(word, "stride"));
  CHECK(!is_misspelling("a", "e"));
}

// Each layer as "name<input,input", after the dialect's number.
std::string wiring(const std::string& text) {
  Diagnostics diagnostics;
  const NetSpec spec = parse_network({{"f", text}}, diagnostics);
  std::string out = std::to_string(static_cast<int>(spec.dialect));
  for (const LayerSpec& layer : spec.layers) {
    Lines inputs;
    for (const int input : layer.inputs)
      inputs.push_back(input < 0 ? "?" : spec.layers[input].name);
    out += " " + layer.name + "<" + join(inputs, ",");
  }
  return out + " " + diagnostics.report();
}

TEST_CASE("dialects and wiring") {
  CHECK(wiring("[a]\ntype=fc\n[b]\ntype=softmax") == "0 data< a<data b<a logprob<b ");
  CHECK(wiring("[d]\ntype=data\n[a]\ntype=fc\ninputs=d,d\n[b]\ntype=fc") == "1 d< a<d,d b<a ");
  CHECK(wiring("[d]\ntype=data\n[a]\ntype=fc\ninputs=d\ngpu=0") == "2 d< a<d ");
  CHECK(wiring("[a]\ntype=fc\noutputSize=1\n[b]\ntype=fc\ninputs=a") == "0 data< a<data b<a ");
  CHECK_THAT(wiring("[data]\ntype=fc\n[data]\ntype=fc"),
             ContainsSubstring("0 data#2< data<data#2 data#3<data "));
  CHECK_THAT(wiring("[a]\nnumFilter=1\nfilters=1"),
             ContainsSubstring("f:3: filters is cuda-convnet's key"));
  CHECK_THAT(wiring("[a]\ntype=fc\ninputs=b\n[b]\ntype=fc"),
             ContainsSubstring("f:3: layer \"a\" reads \"b\", which must come before"));
  CHECK_THAT(wiring("[conv]\ntype=fc\n[b]\ntype=fc\ninputs=Conv"),
             ContainsSubstring("did you mean \"conv\"?"));
  CHECK_THAT(wiring("[a]\ntype=cost\n[b]\ntype=fc"), ContainsSubstring("a cost has no output"));
  CHECK_THAT(wiring("# nothing"), ContainsSubstring("f: there are no layers"));
}

}  // namespace
}  // namespace fastnet::parser
