#include "fastnet/train/tester.h"

#include <algorithm>
#include <deque>
#include <numeric>

namespace fastnet {

Tester::Tester(const Network& network, Backend& backend, CompileOptions compile,
               const data::Split& split, const Preprocessing& preprocessing,
               const data::FeederOptions& feeding)
    : program_(network.program(Mode::test, feeding.batch_size, compile.passes)),
      no_scores_(network),
      samples_(split.size) {
  compile.normalization = preprocessing.normalization;
  executor_ = backend.compile(program_, compile);
  feeder_ = data::make_feeder(split, preprocessing, backend.device(), feeding);
}

int64_t Tester::batches() const { return ceil_div<int64_t>(samples_, program_.batch_size); }

std::vector<uint32_t> Tester::ids(int64_t batch) const {
  const int64_t first = batch * program_.batch_size;
  std::vector<uint32_t> ids(std::min<int64_t>(program_.batch_size, samples_ - first));
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

Batch Tester::start(int64_t batch) {
  if (batch == 0) skipped_.clear();
  const Batch fetched = feeder_->fetch(0, ids(batch));
  skipped_.insert(skipped_.end(), feeder_->skipped().begin(), feeder_->skipped().end());
  executor_->load(fetched);
  executor_->run(0);
  const int64_t last = std::min(batch + data::Feeder::kLookahead, batches() - 1);
  for (int64_t ahead = batch == 0 ? 1 : batch + data::Feeder::kLookahead; ahead <= last; ++ahead) {
    feeder_->announce(0, ids(ahead));
  }
  return fetched;
}

std::optional<Scores> Tester::score(const std::function<bool()>& go_on) {
  Scores scores = no_scores_;
  std::deque<int64_t> in_flight;  // each step's sample count
  const auto collect = [&] {
    scores.add(executor_->collect(), in_flight.front());
    in_flight.pop_front();
  };
  int64_t batch = 0;
  for (; batch < batches() && go_on(); ++batch) {
    if (in_flight.size() == Executor::kMaxStepsInFlight) collect();
    in_flight.push_back(std::ssize(start(batch).samples));
  }
  while (!in_flight.empty()) collect();
  return batch == batches() ? std::optional(scores) : std::nullopt;
}

std::vector<std::vector<float>> Tester::probabilities() {
  const Value output = program_.outputs.at(0);
  const int64_t classes = program_[output].shape.size();
  std::vector<std::vector<float>> rows(samples_);
  for (int64_t batch = 0; batch < batches(); ++batch) {
    const Batch fetched = start(batch);
    executor_->collect();
    const std::vector<float> values = executor_->read(output);
    auto row = values.begin();
    for (const Sample& sample : fetched.samples) {
      rows[sample.id].assign(row, row + classes);
      row += classes;
    }
  }
  return rows;
}

}  // namespace fastnet
