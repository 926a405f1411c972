#include "parser/blocks.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <span>

#include "parser/limits.h"
#include "parser/scope.h"
#include "parser/text.h"
#include "parser/values.h"

namespace fastnet::parser {
namespace {

using Names = std::vector<std::string>;

struct Block {
  std::string name;
  const Section* header = nullptr;  // its entries are the arguments, with their defaults
  std::span<const Section> members;
  bool open = false;  // it is being expanded
};

// One use of a block, or else the whole file.
struct Frame {
  Scope scope;
  std::string name;  // starts the names of its members
  Names inputs;
  std::shared_ptr<const std::string> use;  // null for the file
};

class Expander {
 public:
  Expander(const std::vector<Section>& sections, Diagnostics& diagnostics)
      : expansion_(diagnostics) {
    for (auto at = sections.begin(); at != sections.end();) {
      const auto end = std::find_if_not(
          at + 1, sections.end(), [](const Section& section) { return is_member(section.name); });
      if (!is_block_header(at->name) || end == at + 1) {
        outside_.push_back(&*at++);
        continue;
      }
      const std::string name(trim(std::string_view(at->name).substr(at->name.find(' '))));
      const auto [first, is_new] = blocks_.emplace(name, Block{name, &*at, {at + 1, end}});
      if (!is_new) {
        expansion_.error(at->place, "block " + quote(name) + " repeats that of line " +
                                        std::to_string(first->second.header->place.line));
      }
      at = end;
    }
  }

  std::optional<std::vector<Section>> expand() && {
    Names previous;
    for (const Section* section : outside_) previous = add(*section, {}, std::move(previous));
    if (expansion_.failed()) return std::nullopt;
    return std::move(layers_);
  }

 private:
  // Each of these three returns the layers that the next section reads by default.
  Names add(const Section& written, const Frame& frame, Names previous) {
    if (!expansion_.spend(written)) return previous;
    Instance instance(written, frame.scope, frame.use, expansion_);
    const auto found = blocks_.find(instance.type());
    Block* const block = found == blocks_.end() ? nullptr : &found->second;
    if (!frame.use && block == nullptr && !is_template(written)) {
      // A plain layer's keys are all its own, whatever their names.
      return add_layer(written, read_inputs(instance, frame, previous), false);
    }
    const std::optional<std::vector<int>> stages = instance.take_repeat();
    if (!stages) return add_copy(std::move(instance), block, frame, std::move(previous));

    const std::string group = is_template(written) ? "" : frame.name + own_name(instance, frame);
    previous = read_inputs(instance, frame, previous);
    instance.take("inputs");  // only the first copy reads them
    Copy copy{.copies = std::accumulate(stages->begin(), stages->end(), 0),
              .stages = static_cast<int>(stages->size())};
    for (; copy.stage < copy.stages; ++copy.stage) {
      for (copy.i = 0; copy.i < (*stages)[copy.stage] && expansion_.spend(written);
           ++copy.i, ++copy.n) {
        previous = add_copy(instance.repeated(copy), block, frame, std::move(previous));
      }
    }
    return group.empty() ? previous : alias(group, std::move(previous));
  }

  Names add_copy(Instance instance, Block* block, const Frame& frame, Names previous) {
    const std::string name = frame.name + own_name(instance, frame);
    if (name.empty() || name.size() > kMaxValueBytes) {
      expansion_.error(instance.place(), "a name must have from 1 to the limit of " +
                                             std::to_string(kMaxValueBytes) + " bytes");
      return previous;
    }
    Names inputs = read_inputs(instance, frame, previous);
    if (!instance.take_condition()) {
      if (lines_.contains(name)) return {name};  // an alternative to it was taken
      inputs.resize(std::min<size_t>(inputs.size(), 1));
      return alias(name, std::move(inputs));
    }
    if (block == nullptr) {
      return add_layer(std::move(instance).finish(name), std::move(inputs), true);
    }
    if (block->open || depth_ == kMaxBlockDepth) {
      expansion_.stop(instance.place(), block->open
                                            ? "block " + quote(block->name) + " uses itself"
                                            : "blocks are nested deeper than the limit of " +
                                                  std::to_string(kMaxBlockDepth));
      return previous;
    }
    const Place& place = instance.place();
    const auto use = std::make_shared<const std::string>(
        "in block " + quote(block->name) + " used at line " + std::to_string(place.line) +
        (place.use ? ", " + *place.use : ""));
    const std::optional<Scope> scope = instance.bind(block->name, *block->header, name, use);
    if (!expansion_.spend(*block->header) || !scope) return previous;
    const Frame inner{*scope, name, inputs, use};
    block->open = true;
    ++depth_;
    for (const Section& member : block->members) inputs = add(member, inner, std::move(inputs));
    --depth_;
    block->open = false;
    return alias(name, std::move(inputs));
  }

  Names add_layer(Section layer, Names inputs, bool generated) {
    const auto [first, is_new] = lines_.emplace(layer.name, layer.place.line);
    if (generated) generated_.insert(layer.name);
    if (!is_new && generated_.contains(layer.name)) {
      expansion_.error(layer.place, "there is already a layer " + quote(layer.name) +
                                        ", from line " + std::to_string(first->second));
    }
    if (layers_.size() == kMaxLayers) {
      expansion_.stop(layer.place,
                      "there are more layers than the limit of " + std::to_string(kMaxLayers));
    }
    aliases_.erase(layer.name);
    if (Instance(layer, {}, nullptr, expansion_).type() != "data") {
      const Entry* const written = layer.find("inputs");
      if (!inputs.empty() && (written != nullptr || inputs != Names{last_})) {
        layer.entries["inputs"] = {"inputs", escape(join(inputs, ",")),
                                   written != nullptr ? written->place : layer.place};
      }
      last_ = layer.name;
      inputs = {last_};
    }
    layers_.push_back(std::move(layer));
    return inputs;
  }

  static std::string own_name(Instance& instance, const Frame& frame) {
    if (!frame.use) return instance.name();
    const std::string name = instance.name();
    return name == "." ? "" : name;
  }

  // From here on, `name` stands for these layers.
  Names alias(const std::string& name, Names layers) { return aliases_[name] = std::move(layers); }

  Names read_inputs(Instance& instance, const Frame& frame, const Names& previous) {
    const std::optional<std::string> text = instance.value("inputs");
    if (!text) {
      expansion_.spend(join(previous).size(), instance.place());
      return previous;
    }
    Names inputs;
    for (const std::string& item : split_list(*text)) {
      const Names layers = resolve(item, frame, instance.place_of("inputs"));
      inputs.insert(inputs.end(), layers.begin(), layers.end());
      if (!expansion_.spend(join(layers).size(), instance.place_of("inputs"))) break;
    }
    return inputs;
  }

  Names resolve(std::string name, const Frame& frame, const Place& place) {
    const std::optional<Call> call = parse_call(name, ',');
    if (frame.use && call && call->name == "input" && call->arguments.size() <= 1) {
      const bool all = call->arguments.empty();
      const int64_t index = all ? 0 : parse_integer(call->arguments[0]).value_or(-1);
      if (index >= 0 && index < std::ssize(frame.inputs)) {
        return all ? frame.inputs : Names{frame.inputs[index]};
      }
      expansion_.error(place, "there is no " + quote(name) +
                                  "; name the block's inputs where it is used, with inputs=");
      return {};
    }
    if (frame.use && is_member(name)) name = frame.name + (name == "." ? "" : name);
    const auto found = aliases_.find(name);
    return found == aliases_.end() ? Names{name} : found->second;
  }

  Expansion expansion_;
  std::map<std::string, Block> blocks_;
  std::vector<const Section*> outside_;  // the sections that are no part of a block
  std::vector<Section> layers_;
  std::map<std::string, int> lines_;  // of the layers so far
  std::set<std::string> generated_;
  std::map<std::string, Names> aliases_;  // the uses of blocks, and the sections left out
  std::string last_;                      // what a layer without `inputs` would read
  int depth_ = 0;
};

}  // namespace

void expand_blocks(SectionFile& file, Diagnostics& diagnostics) {
  const auto is_plain = [](const Section& section) {
    return !is_member(section.name) && !is_template(section);
  };
  if (!file.readable || std::ranges::all_of(file.sections, is_plain)) return;
  std::optional<std::vector<Section>> layers = Expander(file.sections, diagnostics).expand();
  file.readable = layers.has_value();
  if (layers) file.sections = std::move(*layers);
}

}  // namespace fastnet::parser
