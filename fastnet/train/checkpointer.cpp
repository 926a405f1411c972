#include "fastnet/train/checkpointer.h"

#include "fastnet/config/scored_data.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/train/moving_average.h"
#include "fastnet/train/resume.h"

namespace fastnet::training {

Checkpointer::Checkpointer(const JobSpec& spec, Parameters& parameters, Device& device,
                           checkpoint::RunDirectory& directory)
    : spec_(spec),
      parameters_(parameters),
      queue_(device.main_queue()),
      directory_(directory),
      copied_(device.make_event()) {
  for (const optim::Optimizer::Part& part : parameters.optimizer().parts()) {
    snapshot_.push_back(device.allocate_pinned(part.size * sizeof(float)));
  }
}

Checkpointer::~Checkpointer() {
  try {
    directory_.wait();
  } catch (const std::exception& error) {
    log::error("{}", error.what());
  }
}

void Checkpointer::start(const Progress& progress, double held_since) {
  const std::vector<optim::Optimizer::Part> parts = parameters_.optimizer().parts();
  for (size_t i = 0; i < parts.size(); ++i) {
    queue_.copy(snapshot_[i].data(), parts[i].data, snapshot_[i].bytes());
  }
  queue_.record(*copied_);
  other_shards_ = parameters_.remote_shards().fetch(parts.size());
  saving_step_ = progress.ledger.step();
  started_at_ = held_since;
  directory_.save_in_background([this, progress, held_since] {
    copied_->synchronize();
    held_seconds_ = dist::now_seconds() - held_since;  // the next update has waited until now
    return assemble(progress);
  });
}

bool Checkpointer::busy() {
  if (saving_step_ < 0) return false;
  if (directory_.saving()) return true;
  log::info("saved step {} in {:.2f} s, which held up training for {:.1f} ms", saving_step_,
            dist::now_seconds() - started_at_, 1e3 * held_seconds_);
  saving_step_ = -1;
  return false;
}

checkpoint::Checkpoint Checkpointer::assemble(const Progress& progress) const {
  const NetworkSource& source = spec_.network.source();
  checkpoint::Checkpoint result{.step = progress.ledger.step(),
                                .progress = progress.record(),
                                .settings = saved_settings(spec_.options),
                                .classes = spec_.data.classes,
                                .preprocessing = spec_.preprocessing,
                                .net = source.layers.text};
  if (source.params) result.layer_params = source.params->text;
  if (progress.tested_step == result.step) result.test_accuracy = progress.test_accuracy;
  if (progress.tested_step == result.step && !result.test_accuracy) result.test_score = progress.test_score;
  save_holdout(spec_.data, result.progress);
  const std::vector<optim::Optimizer::Part> parts = parameters_.optimizer().parts();
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::span<const float> values(snapshot_[i].as<float>(), parts[i].size);
    checkpoint::append_params(parts[i].prefix.empty() ? result.weights : result.state,
                              spec_.network.params(), parameters_.join(i, values, other_shards_),
                              parts[i].prefix);
  }
  put_average_first(result);
  return result;
}

}  // namespace fastnet::training
