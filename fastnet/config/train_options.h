#pragma once

// Everything that the user can say about a run. Most fields are flags of `fastnet train`.

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "fastnet/checkpoint/record.h"
#include "fastnet/cluster/job_options.h"
#include "fastnet/config/network_files.h"
#include "fastnet/optim/rule.h"

namespace fastnet {

namespace augment {
// Whatever is unset, empty or 0 here is left to the network's data layer.
struct Flags {
  std::string augment;  // "trivial", "rand" or "none"
  std::optional<double> jitter;
  std::optional<double> hue;
  std::optional<double> erase;
  std::optional<double> mixup;
  std::optional<double> cutmix;
  std::optional<bool> vflip;
  std::optional<bool> reflect;
  std::string crop_area;   // "0.35,1"
  std::string train_size;  // "176", or "128,160,176"
  std::string test_views;  // "1", "2" or "6"
  int64_t resize = 0;
};
}  // namespace augment

struct TrainOptions {
  static constexpr int64_t kMasterPerNode = INT64_MIN;  // a value of `masters`

  NetworkFiles network;  // may be left out when resuming
  std::string checkpoint_dir;
  bool must_resume = false;  // a directory without a checkpoint is an error
  std::string init_from;
  std::string freeze;  // globs over layer names, or "backbone", with commas between

  std::string data;
  std::string input;  // "3x224x224"
  std::string crop;
  std::optional<bool> mirror;
  double holdout = 0.1;
  std::string train_range;
  std::string test_range;
  std::string target;
  std::string task;  // this and the next two are found by looking, and then saved
  std::string pixel_range;
  std::string background;
  std::string loss;           // of a regression: "huber" or "mse"
  std::string class_weights;  // "balanced", or a number for each class
  bool balanced_sampling = false;
  int64_t data_rules = 2;  // data::kDataRules, or the number that a resumed run began with
  int64_t max_damaged = -1;
  int64_t data_threads = 0;
  int64_t resident_mb = -1;
  std::string gpu_loading = "auto";

  int64_t epochs = 10;
  int64_t batch_size = 128;
  int64_t seed = 0;
  optim::PolicyOptions policy;
  int64_t max_staleness = -1;

  int64_t stop_after = -1;
  double max_minutes = 0;
  int64_t save_every = 0;
  int64_t test_every = 0;
  int64_t report_every = 0;
  int64_t keep = 3;
  bool multiview = false;
  bool autostop = false;
  int64_t patience = 0;
  bool test_at_stop = false;

  std::string mode = "async";
  int64_t masters = 1;
  std::string factors = "auto";
  std::string transport = "auto";
  int64_t buckets = 0;
  int64_t chunk_bytes = 0;
  JobOptions job;

  // The settings, by name, that the user left out: a resumed run takes these from its checkpoint.
  std::set<std::string> omitted;

  // Gets each object of metrics.jsonl, on rank 0. Returning false saves and stops the run.
  std::function<bool(const checkpoint::Record& report)> on_report;

  augment::Flags augmentation;
  double save_minutes = 10;
  int64_t global_batch_size = 0;

  std::optional<int64_t> damage_limit() const {
    return max_damaged < 0 ? std::nullopt : std::optional(max_damaged);
  }
};

// One field of TrainOptions, for code that treats them all alike.
struct Setting {
  enum class OnResume {
    fixed,    // saved, and may not change
    kept,     // saved, and may change
    unsaved,  // it concerns one launch, or the machine
  };
  using Field = std::variant<bool*, int64_t*, double*, std::string*, std::optional<bool>*,
                             std::optional<double>*>;

  std::string name;  // the flag, without its dashes
  Field field;
  OnResume on_resume = OnResume::kept;
  std::string help;  // empty for a flag that other commands share
  double min = 0;    // for a number
  double max = 1e15;
  std::string group;
  std::string word;  // what an integer may be besides a number; it is stored as INT64_MIN

  std::optional<std::string> text() const;  // nothing if the field is unset or empty
  void parse(const std::string& text) const;
  void write_to(checkpoint::Record& record) const;
  void read_from(const checkpoint::Record& record) const;  // does nothing if it is not there
};

std::vector<Setting> settings_of(TrainOptions& options);

// Throws an InputError for a number out of range or an unknown name.
void validate(TrainOptions options);

}  // namespace fastnet
