// The stack machine of Python's pickle format. Opcodes are named as in Python's pickletools.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <unordered_map>

#include "fastnet/core/bytes.h"
#include "fastnet/data/formats/pickle.h"

namespace fastnet::data {
namespace {

using Kind = PickleNode::Kind;

constexpr std::array kKnownGlobals{
    "numpy.ndarray",
    "numpy.dtype",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "numpy.core.numeric._frombuffer",
    "numpy._core.numeric._frombuffer",
    "_codecs.encode",
};

void append_utf8(std::string& text, uint32_t code) {
  const int more = code < 0x80 ? 0 : (code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3));
  text += static_cast<char>(more == 0 ? code : (0xff80 >> more) | (code >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
}

class Machine {
 public:
  Machine(std::string_view bytes, PickleHeap& heap, const std::string& origin)
      : in_(bytes, origin), heap_(heap), decoding_budget_(2 * bytes.size()) {}

  const PickleNode& run() {
    for (char opcode = 0; (opcode = in_.get<char>()) != '.';) {  // STOP
      if (!push_value(opcode) && !combine(opcode) && !keep_books(opcode)) {
        fail(fmt::format("has the opcode {:#04x}, which plain data does not need",
                         static_cast<uint8_t>(opcode)));
      }
      if (heap_.nodes.size() + stack_.size() + marks_.size() + memo_.size() > kMaxPickleNodes) {
        fail(fmt::format("has more than the limit of {} objects", kMaxPickleNodes));
      }
    }
    return pop();
  }

 private:
  bool push_value(char opcode) {
    switch (opcode) {
      case 'N': push({}); break;                                    // NONE
      case '\x88': push_number(1); break;                           // NEWTRUE
      case '\x89': push_number(0); break;                           // NEWFALSE
      case 'K': push_number(in_.get<uint8_t>()); break;             // BININT1
      case 'M': push_number(in_.get<uint16_t>()); break;            // BININT2
      case 'J': push_number(in_.get<int32_t>()); break;             // BININT
      case '\x8a': push_number(long_integer()); break;              // LONG1
      case 'G': push_number(big_endian_double()); break;            // BINFLOAT
      case 'I':                                                     // INT
      case 'L':                                                     // LONG
      case 'F': push_number(parse<double>(line())); break;          // FLOAT
      case 'U':                                                     // SHORT_BINSTRING
      case 'C':                                                     // SHORT_BINBYTES
      case '\x8c': push_text(in_.take(in_.get<uint8_t>())); break;  // SHORT_BINUNICODE
      case 'T':                                                     // BINSTRING
      case 'B':                                                     // BINBYTES
      case 'X': push_text(in_.take(in_.get<uint32_t>())); break;    // BINUNICODE
      case '\x8d':                                                  // BINUNICODE8
      case '\x8e':                                                  // BINBYTES8
      case '\x96': push_text(in_.get_text()); break;                // BYTEARRAY8
      case 'S': push_text(unquote(line())); break;                  // STRING
      case 'V': push_text(unescape_unicode(line())); break;         // UNICODE
      case ']':                                                     // EMPTY_LIST
      case ')': push({Kind::list}); break;                          // EMPTY_TUPLE
      case '}': push({Kind::dictionary}); break;                    // EMPTY_DICT
      default: return false;
    }
    return true;
  }

  bool combine(char opcode) {
    switch (opcode) {
      case 'l':                                                             // LIST
      case 't': push({.kind = Kind::list, .items = pop_to_mark()}); break;  // TUPLE
      case '\x85':                                                          // TUPLE1
      case '\x86':                                                          // TUPLE2
      case '\x87':
        push({.kind = Kind::list, .items = pop(static_cast<uint8_t>(opcode) - 0x84)});
        break;                                                                    // TUPLE3
      case 'd': push({.kind = Kind::dictionary, .items = pop_to_mark()}); break;  // DICT
      case 'a': extend(Kind::list, pop(1)); break;                                // APPEND
      case 'e': extend(Kind::list, pop_to_mark()); break;                         // APPENDS
      case 's': extend(Kind::dictionary, pop(2)); break;                          // SETITEM
      case 'u': extend(Kind::dictionary, pop_to_mark()); break;                   // SETITEMS
      case 'b': extend(Kind::call, pop(1)); break;                                // BUILD
      case 'R': note_call(pop(2)); break;                                         // REDUCE
      case 'c': push_global({line(), line()}); break;                             // GLOBAL
      case '\x93': {                                                              // STACK_GLOBAL
        const auto names = pop(2);
        push_global({names[0]->text, names[1]->text});
        break;
      }
      default: return false;
    }
    return true;
  }

  bool keep_books(char opcode) {
    switch (opcode) {
      case '\x80': in_.get<uint8_t>(); break;            // PROTO
      case '\x95': in_.get<uint64_t>(); break;           // FRAME
      case '(': marks_.push_back(stack_.size()); break;  // MARK
      case 'p': remember(parse<size_t>(line())); break;  // PUT
      case 'q': remember(in_.get<uint8_t>()); break;     // BINPUT
      case 'r': remember(in_.get<uint32_t>()); break;    // LONG_BINPUT
      case '\x94': remember(memo_.size()); break;        // MEMOIZE
      case 'g': recall(parse<size_t>(line())); break;    // GET
      case 'h': recall(in_.get<uint8_t>()); break;       // BINGET
      case 'j': recall(in_.get<uint32_t>()); break;      // LONG_BINGET
      default: return false;
    }
    return true;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(fmt::format(
        "{}: {}; expected a pickle of lists, dictionaries and NumPy arrays", in_.origin(), cause));
  }

  void push(PickleNode node) { stack_.push_back(&heap_.nodes.emplace_back(std::move(node))); }
  void push_number(double number) { push({.kind = Kind::number, .number = number}); }
  void push_text(std::string_view text) { push({.kind = Kind::text, .text = text}); }

  void push_global(std::array<std::string_view, 2> names) {
    const std::string full = fmt::format("{}.{}", names[0].substr(0, 80), names[1].substr(0, 80));
    if (std::ranges::find(kKnownGlobals, full) == kKnownGlobals.end()) {
      fail("asks to run " + full + ", and fastnet runs no code from a file");
    }
    push({.kind = Kind::global, .text = names[1]});
  }

  void note_call(std::vector<const PickleNode*> call) {
    if (call[0]->kind != Kind::global || call[1]->kind != Kind::list) fail("has a broken call");
    if (call[0]->text == "encode" && !call[1]->items.empty()) {
      push_text(to_latin1(call[1]->items[0]->text));  // how Python 3 writes bytes for Python 2
    } else {
      push({.kind = Kind::call, .items = std::move(call)});
    }
  }

  PickleNode& top() {
    if (stack_.empty()) fail("uses an empty stack");
    return *stack_.back();
  }

  std::vector<const PickleNode*> pop(size_t count) {
    if (count > stack_.size()) fail("uses an empty stack");
    std::vector<const PickleNode*> items(stack_.end() - static_cast<ptrdiff_t>(count),
                                         stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  const PickleNode& pop() { return *pop(1)[0]; }

  std::vector<const PickleNode*> pop_to_mark() {
    if (marks_.empty()) fail("lacks a mark");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void extend(Kind kind, const std::vector<const PickleNode*>& items) {
    if (top().kind != kind) fail("adds to an object of the wrong kind");
    top().items.insert(top().items.end(), items.begin(), items.end());
  }

  void remember(size_t key) { memo_[key] = &top(); }
  void recall(size_t key) {
    if (!memo_.contains(key)) fail("refers to an object that it has not made");
    stack_.push_back(memo_[key]);
  }

  std::string_view line() {
    const std::string_view text = in_.take(in_.rest().find('\n'));
    in_.take(1);
    return text;
  }

  template <class T, class... Base>
  T parse(std::string_view text, Base... base) const {
    T value{};
    if (std::from_chars(text.data(), text.data() + text.size(), value, base...).ec != std::errc()) {
      fail("has a number that cannot be read");
    }
    return value;
  }

  double long_integer() {
    const std::string_view bytes = in_.take(in_.get<uint8_t>());
    double value = bytes.empty() ? 0 : static_cast<int8_t>(bytes.back());
    for (size_t i = bytes.size(); i > 1; --i)
      value = value * 256 + static_cast<uint8_t>(bytes[i - 2]);
    return value;
  }

  double big_endian_double() {
    return std::bit_cast<double>(__builtin_bswap64(in_.get<uint64_t>()));
  }

  // Python 2's repr() of a string.
  std::string_view unquote(std::string_view quoted) {
    if (quoted.size() < 2) fail("has a string without quotes");
    std::string& text = heap_.texts.emplace_back();
    for (size_t i = 1; i + 1 < quoted.size(); ++i) {
      if (quoted[i] != '\\') {
        text += quoted[i];
      } else if (quoted[++i] == 'x') {
        text += static_cast<char>(parse<uint8_t>(quoted.substr(i + 1, 2), 16));
        i += 2;
      } else {
        const size_t control = std::string_view("nrt").find(quoted[i]);
        text += control == std::string_view::npos ? quoted[i] : "\n\r\t"[control];
      }
    }
    return text;
  }

  // Latin-1, with \uXXXX and \UXXXXXXXX for the rest.
  std::string_view unescape_unicode(std::string_view rest) {
    std::string& text = heap_.texts.emplace_back();
    while (!rest.empty()) {
      const size_t digits = rest.starts_with("\\u") ? 4 : (rest.starts_with("\\U") ? 8 : 0);
      append_utf8(text, digits == 0 ? static_cast<uint8_t>(rest[0])
                                    : parse<uint32_t>(rest.substr(2, digits), 16));
      rest.remove_prefix(std::min(rest.size(), digits == 0 ? 1 : digits + 2));
    }
    return text;
  }

  std::string_view to_latin1(std::string_view utf8) {
    if (utf8.size() > decoding_budget_) fail("decodes the same text again and again");
    decoding_budget_ -= utf8.size();
    std::string& text = heap_.texts.emplace_back();
    for (size_t i = 0; i < utf8.size(); ++i) {
      auto byte = static_cast<uint8_t>(utf8[i]);
      if (byte >= 0x80 && i + 1 < utf8.size()) byte = (byte & 3) << 6 | (utf8[++i] & 0x3f);
      text += static_cast<char>(byte);
    }
    return text;
  }

  ByteReader in_;
  PickleHeap& heap_;
  size_t decoding_budget_;
  std::vector<PickleNode*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, PickleNode*> memo_;
};

}  // namespace

const PickleNode& unpickle(std::string_view bytes, PickleHeap& heap, const std::string& origin) {
  return Machine(bytes, heap, origin).run();
}

}  // namespace fastnet::data
