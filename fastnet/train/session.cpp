#include "fastnet/train/session.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "fastnet/train/process.h"

namespace fastnet {
namespace {

constexpr int kMaxRejectedInARow = 3;
constexpr double kReportSeconds = 10;

int64_t last_step_of(const Plan& plan) {
  const int64_t asked = plan.options.stop_after;
  return asked < 0 ? plan.planned_steps() : std::min(asked, plan.planned_steps());
}

std::string describe_ranks(const Plan& plan, const std::string& transport) {
  if (transport == "none") return "one rank";
  return fmt::format("{} {}worker{}{} over the {} transport", plan.workers(),
                     plan.sync() ? "synchronous " : "", plan.workers() == 1 ? "" : "s",
                     plan.masters() > 1 ? fmt::format(" and {} masters", plan.masters()) : "",
                     transport);
}

double stop_time(double minutes) {
  return minutes > 0 ? dist::now_seconds() - seconds_since_start() + 60 * minutes : HUGE_VAL;
}

}  // namespace

Session::Session(Crew& crew, Start start, checkpoint::RunDirectory& directory)
    : crew_(crew),
      directory_(directory),
      plan_(std::move(start.plan)),
      progress_(start.progress),
      last_step_(last_step_of(plan_)),
      saved_step_(start.resumed ? progress_.ledger.step() : -1),
      reported_step_(progress_.ledger.step()),
      stop_at_(stop_time(plan_.options.max_minutes)),
      damage_(plan_.data, plan_.options.damage_limit()),
      compile_(job_compile_options(plan_, crew)),
      parameters_(plan_, crew, compile_.precision),
      meter_(plan_, crew.backend().device(), progress_.ledger.step(), last_step_),
      saver_(plan_, parameters_, crew.backend().device(), directory),
      events_(directory.path(), progress_.ledger.step()) {
  for (const int64_t id : progress_.skipped_train) damage_.add(plan_.data.train, id);
  for (const int64_t id : progress_.skipped_test) {
    if (id < plan_.data.test.size) damage_.add(plan_.data.test, id);
  }
  progress_.samples_per_step = plan_.samples_per_step();
  restore(parameters_, plan_.network.params(), start);
  loop_ = make_loop({plan_, crew, compile_, parameters_, progress_.ledger, last_step_,
                     [this](const StepResult& result) { record(result); }});
  log_plan();
  if (plan_.data.test.size == 0) return;
  compile_.weights = loop_->test_weights();
  tester_.emplace(plan_.network, crew.backend(), compile_, plan_.data.test, plan_.preprocessing,
                  plan_.feeder_options(false, crew.threads_for(0)));
}

void Session::log_plan() const {
  const data::DataSet& data = plan_.data;
  log::info("{}: {} training and {} test samples in {} classes, seen as {}", data.format,
            data.train.size, data.test.size, data.classes.size(), plan_.options.input);
  for (const std::string& note : data.notes) log::info("{}", note);
  log::info("{} steps of {} samples in {} on {}; rule {}", plan_.planned_steps(),
            plan_.samples_per_step(), to_string(compile_.precision),
            describe_ranks(plan_, loop_->facts().transport),
            to_string(parameters_.optimizer().policy()));
}

void Session::run() {
  directory_.rewind_metrics(step());
  try {
    take_steps();
  } catch (const NoWorkers&) {
    save();
    finish_saving();
    throw;
  }
  loop_->settle();
  // An earlier launch may have been interrupted in this last test.
  const int64_t tested_end = plan_.options.test_at_stop ? last_step_ : plan_.planned_steps();
  const bool untested = step() == tested_end && progress_.tested_step != step();
  report(untested ? test() : std::nullopt);
  save();
  finish_saving();
  log::status("");
  if (!stop_reason_.empty()) log::info("stopped at step {}: {}", step(), stop_reason_);
}

void Session::take_steps() {
  bool started = false;
  while (step() < last_step_ && !interrupted()) {
    if (!started && loop_->server().count(dist::Server::State::starting) == 0) {
      started = true;
      meter_.start();
    }
    const int64_t before = step();
    loop_->advance();
    if (step() != before) after_step();
    saver_.busy();
  }
}

void Session::after_step() {
  const TrainOptions& options = plan_.options;
  const bool testing = due(options.test_every) || step() == plan_.planned_steps();
  const bool long_silent =
      options.report_every == 0 && meter_.seconds_since_report() > kReportSeconds;
  if (testing || long_silent || due(options.report_every)) {
    loop_->settle();
    report(testing ? test() : std::nullopt);
  }
  if (due(options.save_every)) save();
  meter_.show_progress(step());
}

bool Session::due(int64_t every) const {
  return step() % (every > 0 ? every : plan_.steps_per_epoch()) == 0;
}

bool Session::interrupted() {
  if (!stop_reason_.empty()) return true;
  if (stop_signal() != 0) stop_reason_ = fmt::format("got SIG{}", sigabbrev_np(stop_signal()));
  if (dist::now_seconds() > stop_at_) stop_reason_ = "--max-minutes have passed";
  return !stop_reason_.empty();
}

void Session::record(const StepResult& result) {
  meter_.add(result);
  for (const uint32_t id : result.trailer.skipped) {
    note_damage(plan_.data.train, id, progress_.skipped_train);
  }
  int& in_a_row = rejected_in_a_row_[result.rank];
  if (result.applied()) {
    progress_.samples += result.trailer.samples;
    in_a_row = 0;
    return;
  }
  ++progress_.updates_rejected;
  const std::string problem =
      fmt::format("step {}: the gradient of rank {} is not finite", result.step, result.rank);
  if (++in_a_row < kMaxRejectedInARow) return log::warn("{}, so it is not applied", problem);
  throw Error(fmt::format(
      "{}, {} times in a row; if the run has diverged, lower --rate-scale or set --clip-norm",
      problem, in_a_row));
}

void Session::note_damage(const data::Split& split, int64_t id, std::set<int64_t>& ids) {
  if (const auto sentence = damage_.add(split, id)) log::warn("{}", *sentence);
  ids.insert(id);
}

std::optional<Scores> Session::test() {
  if (!tester_) return std::nullopt;
  loop_->refresh_test_weights();
  std::optional<Scores> scores = tester_->score([this] {
    crew_.keep_alive();
    saver_.busy();
    return !interrupted();
  });
  if (!scores) return std::nullopt;
  for (const data::Skipped& skipped : tester_->skipped()) {
    note_damage(plan_.data.test, skipped.id, progress_.skipped_test);
  }
  progress_.test_accuracy = scores->accuracy();
  progress_.tested_step = step();
  if (scores->accuracy() && progress_.accuracy_falls(*scores->accuracy()) &&
      plan_.options.autostop) {
    stop_reason_ = "the test accuracy is falling (--autostop)";
  }
  if (saved_step_ == step()) saved_step_ = -1;  // so that the result is kept
  return scores;
}

void Session::report(const std::optional<Scores>& test_scores) {
  if (std::exchange(reported_step_, step()) == step() && !test_scores) return;
  const checkpoint::Record metrics = meter_.report(step(), test_scores);
  directory_.append_metrics(metrics);
  events_.add(metrics);
}

void Session::save() {
  if (std::exchange(saved_step_, step()) == step()) return;
  loop_->settle();
  const double held_since = dist::now_seconds();
  finish_saving();
  progress_.ledger = loop_->server().ledger();
  progress_.history = parameters_.optimizer().history();
  saver_.start(progress_, held_since);
}

void Session::finish_saving() {
  for (dist::Backoff backoff; saver_.busy(); backoff.pause()) crew_.keep_alive();
}

Outcome Session::outcome() const {
  const LoopFacts facts = loop_->facts();
  const bool tested = !tester_ || progress_.tested_step == step();
  return {.status = step() == plan_.planned_steps() && tested ? "finished" : "stopped",
          .steps = step(),
          .samples = progress_.samples,
          .test_accuracy = progress_.test_accuracy,
          .workers = plan_.workers(),
          .workers_lost = facts.workers_lost,
          .images_skipped = damage_.count(),
          .updates_rejected = progress_.updates_rejected,
          .gradients_discarded = facts.gradients_discarded,
          .transport = facts.transport,
          .reason = stop_reason_};
}

}  // namespace fastnet
