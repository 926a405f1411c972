#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "fastnet/core/shape.h"
#include "fastnet/core/targets.h"
#include "parser/dialect.h"

namespace fastnet {

// The values that a number may take, both ends included.
struct Range {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
};

enum class Content { features, label_number, label_one_hot };

struct LayerInput {
  std::string name;
  std::string type;
  Shape shape;
  Content content = Content::features;
};

// Where a layer stands.
struct LayerContext {
  std::string name;
  std::string type;
  Dialect dialect = Dialect::fastnet;
  Shape image;
  int classes = 0;
  std::vector<LayerInput> inputs;
  nn::Task task = nn::Task::multiclass;  // in the others, `classes` counts the targets
};

class SectionReader;

// A layer's section of the .cfg file. T is int, float, double, bool or std::string.
//
// Nothing here throws. A mistake is recorded and a harmless value returned, so that one run reports
// them all. A key that the layer never asks for is reported too: ask for each, whatever the others
// say.
class Options {
 public:
  explicit Options(SectionReader& reader, bool tunable = false)
      : reader_(&reader), tunable_(tunable) {}

  template <class T>
  T get(std::string_view key, T fallback, Range range = {});
  template <class T>
  T require(std::string_view key, Range range = {});
  bool has(std::string_view key);

  // One value for each input. The file may give a single one for all.
  template <class T>
  std::vector<T> get_each(std::string_view key, T fallback, Range range = {});
  template <class T>
  std::vector<T> require_each(std::string_view key, Range range = {});
  // Any number of values.
  template <class T>
  std::vector<T> list(std::string_view key);

  // The position in `names` of the key's value. With a fallback of -1 the key is required.
  int choice(std::string_view key, const std::vector<std::string>& names, int fallback = -1);

  // For keys that may also be in the layer-params file, and may change when a run resumes.
  Options tunable() const { return Options(*reader_, true); }

  // Each completes a message that starts `net.cfg:14: layer "conv1": `, at the key's line.
  void warn(std::string_view key, const std::string& problem);
  void reject(std::string_view key, const std::string& problem);
  // As reject(), for a problem that follows from shapes: it is dropped if they are in doubt.
  void misfit(std::string_view key, const std::string& problem);
  // That start, for an error that is raised later.
  std::string where(std::string_view key) const;

  // A shape of these sizes, or a misfit if one is below 1 or all are past the limit.
  Shape checked_shape(int64_t channels, int64_t height = 1, int64_t width = 1);

  const LayerContext& context() const;
  bool is(Dialect dialect) const { return context().dialect == dialect; }

 private:
  SectionReader* reader_;
  bool tunable_;
};

}  // namespace fastnet
