#include "fastnet/train/trainer.h"

#include <algorithm>
#include <utility>

#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/cluster/supervision.h"
#include "fastnet/net/overrides.h"
#include "fastnet/runtime/process.h"
#include "fastnet/train/input_log.h"
#include "fastnet/train/plan_advice.h"

namespace fastnet::training {
namespace {

constexpr int kMaxRejectedInARow = 3;
constexpr double kReportSeconds = 10;

int64_t last_step_of(const JobSpec& spec) {
  const int64_t asked = spec.options.stop_after;
  return asked < 0 ? spec.planned_steps() : std::min(asked, spec.planned_steps());
}

std::string describe_ranks(const JobSpec& spec, const std::string& transport) {
  if (transport == "none") return "one rank";
  return fmt::format("{} {}worker{}{} over the {} transport", spec.workers(),
                     spec.sync() ? "synchronous " : "", spec.workers() == 1 ? "" : "s",
                     spec.masters() > 1 ? fmt::format(" and {} masters{}", spec.masters(),
                                                      spec.per_node() ? ", one on each node," : "")
                                        : "",
                     transport);
}

double stop_time(double minutes) {
  return minutes > 0 ? dist::now_seconds() - seconds_since_start() + 60 * minutes : HUGE_VAL;
}

}  // namespace

Trainer::Trainer(cluster::Coordinator& coordinator, Backend& backend, Start start,
                 checkpoint::RunDirectory& directory, std::shared_ptr<OutcomeFile> outcome_file)
    : coordinator_(coordinator),
      directory_(directory),
      outcome_file_(outcome_file ? std::move(outcome_file)
                                 : std::make_shared<OutcomeFile>(directory)),
      spec_(std::move(start.spec)),
      progress_(start.progress),
      last_step_(last_step_of(spec_)),
      saved_step_(start.resumed ? progress_.ledger.step() : -1),
      reported_step_(progress_.ledger.step()),
      stop_at_(stop_time(spec_.options.max_minutes)),
      damage_(spec_.data, spec_.options.damage_limit()),
      compile_(job_compile_options(spec_.options.job.compute, coordinator.ranks(), backend)),
      parameters_(spec_, coordinator, backend, compile_.precision),
      logger_(spec_.network,
              {spec_.steps_per_epoch(), spec_.planned_steps(), progress_.ledger.step(), last_step_},
              backend.device()),
      checkpointer_(spec_, parameters_, backend.device(), directory),
      events_(directory.path(), progress_.ledger.step()) {
  for (const int64_t id : progress_.skipped_train) damage_.add(spec_.data.train, id);
  for (const int64_t id : progress_.skipped_test) {
    if (id < spec_.data.test.size) damage_.add(spec_.data.test, id);
  }
  progress_.samples_per_step = spec_.samples_per_step();
  if (!start.resumed) first_weights_ = start.weights;
  restore(parameters_, spec_.network.params(), start);
  strategy_ = make_strategy({spec_, coordinator, backend, compile_, parameters_, progress_.ledger,
                             last_step_, [this](const StepResult& result) { record(result); }});
  log_plan();
  if (spec_.data.test.size == 0) return;
  if (spec_.options.policy.ema > 0)
    average_.emplace(spec_, parameters_, backend, compile_.precision);
  compile_.weights = average_ ? average_->working_copy() : strategy_->test_weights();
  evaluator_.emplace(spec_.network, backend, compile_, spec_.data.test, spec_.preprocessing,
                     spec_.loader_options(false, coordinator.threads_for(0)));
}

void Trainer::log_plan() const {
  log_input(spec_);
  log::info("{} steps of {} samples in {} on {}; rule {}", spec_.planned_steps(),
            spec_.samples_per_step(), to_string(compile_.precision),
            describe_ranks(spec_, strategy_->stats().transport),
            to_string(parameters_.optimizer().policy()));
  if (const auto advice = too_few_updates(spec_)) log::warn("{}", *advice);
  if (const auto advice = lagging_average(spec_)) log::warn("{}", *advice);
}

void Trainer::run() {
  Outcome so_far = outcome();
  nothing_was_left_ = so_far.status == "finished";
  if (nothing_was_left_) {
    log::info("nothing is left to do: the run has had its {} epochs; raise --epochs to go on",
              spec_.options.epochs);
  }
  so_far.status = "running";
  outcome_file_->write(so_far);
  cluster::notify(cluster::Notice::Kind::started, spec_.samples_per_step());
  if (saved_step_ >= 0) cluster::notify(cluster::Notice::Kind::saved, saved_step_);
  directory_.rewind_metrics(step());
  try {
    take_steps();
    finish();
  } catch (const checkpoint::Diverged& diverged) {
    throw checkpoint::Diverged(
        fmt::format("{}; {}", diverged.what(), return_to_sound_checkpoint()));
  } catch (const Error& fault) {
    save_after(fault);
    throw;
  }
}

void Trainer::finish() {
  strategy_->synchronize();
  if (fault_) std::rethrow_exception(fault_);
  // mpirun may kill this process before the last save is written.
  if (!stop_reason_.empty()) outcome_file_->set_status("stopped", stop_reason_);

  // An earlier launch may have been interrupted in this last test.
  const int64_t tested_end = spec_.options.test_at_stop ? last_step_ : spec_.planned_steps();
  const bool untested = step() == tested_end && progress_.tested_step != step();
  report(untested ? test() : std::nullopt);
  if (fault_) std::rethrow_exception(fault_);
  if (progress_.divergence.diverging()) {
    log::warn("the loss is far above the first, so the last checkpoint up to step {} is kept too",
              progress_.divergence.sound_step());
  } else {
    directory_.set_sound_step(step());
  }
  save();
  finish_saving();
  log::status("");
  if (!stop_reason_.empty()) log::info("stopped at step {}: {}", step(), stop_reason_);
}

void Trainer::take_steps() {
  bool started = false;
  while (step() < last_step_ && !interrupted()) {
    const dist::Server* server = strategy_->server();
    if (!started && (server == nullptr || server->count(dist::Server::State::starting) == 0)) {
      started = true;
      logger_.start();
    }
    previous_step_ = step();
    strategy_->advance();
    if (step() != previous_step_ && !fault_) after_step();
    checkpointer_.busy();
  }
}

void Trainer::after_step() {
  const TrainOptions& options = spec_.options;
  const bool testing = due(options.test_every) || step() == spec_.planned_steps();
  const bool long_silent =
      options.report_every == 0 && logger_.seconds_since_report() > kReportSeconds;
  if (testing || long_silent || due(options.report_every)) {
    strategy_->synchronize();
    report(testing ? test() : std::nullopt);
  }
  save_if_due();
  logger_.show_progress(step());
}

bool Trainer::due(int64_t every) const {
  const int64_t period = every > 0 ? every : spec_.steps_per_epoch();
  return step() / period > previous_step_ / period;
}

bool Trainer::interrupted() {
  if (fault_ || !stop_reason_.empty()) return true;
  if (const int signal = stop_signal(); signal != 0) {
    stop_reason_ = "got " + signal_name(signal);
    const std::string& loss = coordinator_.known_loss();
    const auto elsewhere = [&](const auto& rank) {
      return rank.host != coordinator_.ranks()[0].host;
    };
    if (!loss.empty()) {
      fault_ = std::make_exception_ptr(NoWorkers(loss));
    } else if (signal == SIGTERM && std::ranges::any_of(coordinator_.ranks(), elsewhere)) {
      stop_reason_ += ", which mpirun also sends when a rank on another host has died";
    }
  }
  if (dist::now_seconds() > stop_at_) stop_reason_ = "--max-minutes have passed";
  return !stop_reason_.empty();
}

void Trainer::record(const StepResult& result) {
  logger_.add(result);
  progress_.divergence.add(result);
  directory_.set_sound_step(progress_.divergence.sound_step());
  for (const uint32_t id : result.stats.skipped) {
    note_damage(spec_.data.train, id, progress_.skipped_train);
  }
  int& in_a_row = rejected_in_a_row_[result.rank];
  if (result.applied()) {
    progress_.samples += result.stats.samples;
    in_a_row = 0;
    return;
  }
  ++progress_.updates_rejected;
  const std::string problem =
      fmt::format("step {}: the gradient of rank {} is not finite", result.step, result.rank);
  if (++in_a_row < kMaxRejectedInARow) return log::warn("{}, so it is not applied", problem);
  if (fault_) return;
  fault_ = std::make_exception_ptr(
      checkpoint::Diverged(fmt::format("{}, {} times in a row", problem, in_a_row)));
}

void Trainer::note_damage(const data::Split& split, int64_t id, std::set<int64_t>& ids) {
  ids.insert(id);
  try {
    if (const auto sentence = damage_.add(split, id)) log::warn("{}", *sentence);
  } catch (const InputError&) {
    if (!fault_) fault_ = std::current_exception();
  }
}

std::optional<evaluation::Metrics> Trainer::test() {
  if (!evaluator_) return std::nullopt;
  average_ ? average_->refresh() : strategy_->refresh_test_weights();
  std::optional<evaluation::Metrics> scores = evaluator_->score([this] {
    coordinator_.keep_alive();
    checkpointer_.busy();
    return !interrupted();
  });
  if (!scores) return std::nullopt;
  for (const data::Skipped& skipped : evaluator_->skipped()) {
    note_damage(spec_.data.test, skipped.id, progress_.skipped_test);
  }
  progress_.test_accuracy = scores->accuracy();
  progress_.tested_step = step();
  if (scores->accuracy() && progress_.accuracy_falls(*scores->accuracy()) &&
      spec_.options.autostop) {
    stop_reason_ = "the test accuracy is falling (--autostop)";
  }
  const int64_t patience = spec_.options.patience;
  if (const int64_t misses = progress_.note_score(scores->score());
      patience > 0 && misses >= patience && step() < spec_.planned_steps()) {
    stop_reason_ = fmt::format("the test score has not risen in {} tests (--patience)", misses);
  }
  if (saved_step_ == step()) saved_step_ = -1;  // so that the result is kept
  return scores;
}

void Trainer::report(const std::optional<evaluation::Metrics>& test_scores) {
  if (std::exchange(reported_step_, step()) == step() && !test_scores) return;
  const optim::Optimizer& optimizer = parameters_.optimizer();
  const ParamInfo* leader = nn::leading_param(spec_.network.params().params());
  std::optional<double> learning_rate;
  if (leader != nullptr) learning_rate = optimizer.learning_rate(*leader);
  checkpoint::Record metrics = logger_.report(step(), test_scores, learning_rate);
  metrics.set("updates", optimizer.updates(step()));
  directory_.append_metrics(metrics);
  events_.add(metrics);
  const auto& on_report = spec_.options.on_report;
  if (on_report && !on_report(metrics) && step() < last_step_)
    stop_reason_ = "the report callback asked to stop";
}

Outcome Trainer::outcome() const {
  const StrategyStats stats = strategy_->stats();
  const bool tested = !evaluator_ || progress_.tested_step == step();
  return {.status = step() == spec_.planned_steps() && tested ? "finished" : "stopped",
          .steps = step(),
          .samples = progress_.samples,
          .test_accuracy = progress_.test_accuracy,
          .workers = spec_.workers(),
          .workers_lost = stats.workers_lost,
          .images_skipped = damage_.count(),
          .updates_rejected = progress_.updates_rejected,
          .gradients_discarded = stats.gradients_discarded,
          .transport = stats.transport,
          .reason = stop_reason_,
          .updates = parameters_.optimizer().updates(step()),
          .nothing_was_left = nothing_was_left_};
}

}  // namespace fastnet::training
