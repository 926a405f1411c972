#include "fastnet/train/checkpointer.h"

#include <algorithm>
#include <utility>

#include "fastnet/cluster/supervision.h"
#include "fastnet/config/scored_data.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/train/moving_average.h"
#include "fastnet/train/resume.h"

namespace fastnet::training {

Checkpointer::Checkpointer(const JobSpec& spec, Parameters& parameters, Device& device,
                           checkpoint::RunDirectory& directory)
    : spec_(spec), parameters_(parameters), queue_(device.main_queue()), directory_(directory) {
  constexpr int64_t kSpareBytes = int64_t{64} << 20;
  constexpr int64_t kMostWaiting = 30;
  const std::vector<optim::Optimizer::Part> parts = parameters.optimizer().parts();
  int64_t bytes = 1;
  for (const optim::Optimizer::Part& part : parts) bytes += part.size * sizeof(float);
  bytes *= spec.masters();
  // Those that will be kept, the best, and the one being written.
  const int64_t wanted = std::min(spec.options.keep, kMostWaiting) + 2;
  free_.resize(std::clamp<int64_t>(kSpareBytes / bytes, 1, wanted));
  for (Snapshot& snapshot : free_) {
    snapshot.copied = device.make_event();
    for (const optim::Optimizer::Part& part : parts) {
      snapshot.parts.push_back(device.allocate_pinned(part.size * sizeof(float)));
    }
  }
}

Checkpointer::~Checkpointer() {
  try {
    directory_.wait();
  } catch (const std::exception& error) {
    log::error("{}", error.what());
  }
}

// With --keep 0 every checkpoint is wanted, so none gives way.
bool Checkpointer::can_start(bool is_best) {
  busy();
  if (!free_.empty()) return true;
  if (waiting_.empty() || spec_.options.keep == 0) return false;
  const Progress& loser = least_wanted()->progress;
  return is_best || !loser.is_best_at(loser.ledger.step());
}

Checkpointer::Snapshots::iterator Checkpointer::least_wanted() {
  const auto score = [](const Snapshot& snapshot) {
    const Progress& progress = snapshot.progress;
    return progress.tested_step == progress.ledger.step() ? progress.test_score : std::nullopt;
  };
  const auto oldest = waiting_.begin();
  const bool best = score(*oldest) && std::ranges::max_element(waiting_, {}, score) == oldest;
  return best && waiting_.size() > 1 ? std::next(oldest) : oldest;
}

void Checkpointer::start(const Progress& progress, double held_since,
                         std::function<void()> on_saved) {
  if (free_.empty()) free_.splice(free_.end(), waiting_, least_wanted());
  Snapshot& snapshot = free_.front();
  const std::vector<optim::Optimizer::Part> parts = parameters_.optimizer().parts();
  for (size_t i = 0; i < parts.size(); ++i) {
    queue_.copy(snapshot.parts[i].data(), parts[i].data, snapshot.parts[i].bytes());
  }
  queue_.record(*snapshot.copied);
  snapshot.other_shards = parameters_.remote_shards().fetch(parts.size());
  snapshot.progress = progress;
  snapshot.taken_at = held_since;
  snapshot.host_seconds = dist::now_seconds() - held_since;
  snapshot.on_saved = std::move(on_saved);
  waiting_.splice(waiting_.end(), free_, free_.begin());
  busy();
}

bool Checkpointer::busy() {
  if (saving_step_ >= 0) {
    if (assembled_) free_.splice(free_.end(), in_use_);
    // A save that has failed is over too.
    const int64_t step = std::exchange(saving_step_, -1);
    if (directory_.saving()) {
      saving_step_ = step;
      return true;
    }
    log::info("saved step {} in {:.2f} s, which held up training for {:.1f} ms", step,
              dist::now_seconds() - started_at_, 1e3 * held_seconds_);
    cluster::notify(cluster::Notice::Kind::saved, step);
  }
  free_.splice(free_.end(), in_use_);
  if (!waiting_.empty()) write_next();
  cluster::note_saving(saving_step_ >= 0);
  return saving_step_ >= 0;
}

void Checkpointer::write_next() {
  in_use_.splice(in_use_.end(), waiting_, waiting_.begin());
  const Snapshot& snapshot = in_use_.front();
  assembled_ = false;
  started_at_ = snapshot.taken_at;
  const auto take = [this, &snapshot] {
    const double start = dist::now_seconds();
    snapshot.copied->synchronize();  // the next update has waited until now
    held_seconds_ = snapshot.host_seconds + dist::now_seconds() - start;
    checkpoint::Checkpoint result = assemble(snapshot);
    assembled_ = true;
    return result;
  };
  directory_.save_in_background(take, snapshot.on_saved);
  saving_step_ = snapshot.progress.ledger.step();
}

checkpoint::Checkpoint Checkpointer::describe(const Progress& progress) const {
  const NetworkSource& source = spec_.network.source();
  checkpoint::Checkpoint result{.step = progress.ledger.step(),
                                .progress = progress.record(),
                                .settings = saved_settings(spec_.options),
                                .classes = spec_.data.classes,
                                .preprocessing = spec_.preprocessing,
                                .net = source.layers.text};
  if (source.params) result.layer_params = source.params->text;
  if (progress.tested_step == result.step) result.test_accuracy = progress.test_accuracy;
  if (progress.tested_step == result.step && !result.test_accuracy)
    result.test_score = progress.test_score;
  save_holdout(spec_.data, result.progress);
  return result;
}

checkpoint::Checkpoint Checkpointer::assemble(const Snapshot& snapshot) const {
  checkpoint::Checkpoint result = describe(snapshot.progress);
  const std::vector<optim::Optimizer::Part> parts = parameters_.optimizer().parts();
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::span<const float> values(snapshot.parts[i].as<float>(), parts[i].size);
    checkpoint::append_params(parts[i].prefix.empty() ? result.weights : result.state,
                              spec_.network.params(),
                              parameters_.join(i, values, snapshot.other_shards), parts[i].prefix);
  }
  put_average_first(result);
  return result;
}

}  // namespace fastnet::training
