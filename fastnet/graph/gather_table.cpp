#include "fastnet/graph/gather_table.h"

#include <numeric>

namespace fastnet {

std::shared_ptr<const op::GatherTable> make_gather_table(const std::vector<int32_t>& sources,
                                                         Shape in, Shape out) {
  auto table = std::make_shared<op::GatherTable>();
  table->starts.push_back(0);
  for (int64_t position = 0; position < out.positions(); ++position) {
    for (int channel = 0; channel < out.channels; ++channel) {
      const int32_t source = sources[channel * out.positions() + position];
      if (source >= 0) {
        table->sources.push_back(
            static_cast<int32_t>(source % in.positions() * in.channels + source / in.positions()));
      }
      table->starts.push_back(static_cast<int32_t>(table->sources.size()));
    }
  }
  return table;
}

std::shared_ptr<const op::GatherTable> transposed(const op::GatherTable& table, Shape in) {
  auto result = std::make_shared<op::GatherTable>();
  result->starts.resize(in.size() + 1);
  for (const int32_t source : table.sources) ++result->starts[source + 1];
  std::partial_sum(result->starts.begin(), result->starts.end(), result->starts.begin());

  result->sources.resize(table.sources.size());
  std::vector<int32_t> next = result->starts;
  for (int32_t element = 0; element + 1 < std::ssize(table.starts); ++element) {
    for (int32_t i = table.starts[element]; i < table.starts[element + 1]; ++i) {
      result->sources[next[table.sources[i]]++] = element;
    }
  }
  return result;
}

}  // namespace fastnet
