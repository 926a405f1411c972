// Carries out the decisions of plan.h and attempt.h with real processes, signals and clocks.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <random>
#include <thread>
#include <utility>

#include "fastnet/checkpoint/outcome.h"
#include "fastnet/checkpoint/run_directory.h"
#include "fastnet/core/log.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/launch/attempt.h"
#include "fastnet/launch/host_pool.h"
#include "fastnet/launch/launch.h"
#include "fastnet/launch/site.h"
#include "fastnet/runtime/process.h"

namespace fastnet::launch {
namespace {

using cluster::Notice;

constexpr double kTickSeconds = 0.05;

std::atomic<int> interrupts = 0;

void catch_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGINT, [](int) { ++interrupts; });
  stop_on_signal(SIGTERM, false);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) stop_on_signal(SIGHUP, false);  // but for nohup
}

std::set<std::string> names_of(const std::vector<Host>& hosts) {
  std::set<std::string> names;
  for (const Host& host : hosts) names.insert(host.name);
  return names;
}

class Supervisor {
 public:
  Supervisor(const LaunchOptions& options, JobShape job)
      : options_(options), job_(std::move(job)), pool_(options_, site_), policy_(job_.resumable) {
    supervision_.launch = fmt::format("{}-{:08x}", getpid(), std::random_device()());
    supervision_.on_terminal = log::on_terminal();
  }

  void run();

 private:
  void tick();
  std::vector<Host> gather_hosts(const std::set<std::string>& suspects);
  Plan announce_plan(const std::vector<Host>& hosts);
  Ending run_attempt(const Plan& plan);
  void read_output(const std::string& line, Attempt& attempt, double seconds);
  void write_outcome(const std::string& status, const std::string& reason);

  const LaunchOptions& options_;
  JobShape job_;
  Site site_ = inspect_site();
  HostPool pool_;
  RetryPolicy policy_;
  cluster::Supervision supervision_;
  std::string run_directory_;
  std::string results_;  // the standard output of the latest attempt
  int64_t samples_per_step_ = 0;
  int64_t workers_lost_ = 0;

  double now_ = 0;  // leaves out the time for which this process was suspended
  double last_tick_ = dist::now_seconds();
  std::string stop_reason_;
  double stopped_at_ = 0;
  bool impatient_ = false;  // Ctrl-C came twice
};

void Supervisor::tick() {
  const double previous = std::exchange(last_tick_, dist::now_seconds());
  now_ += std::min(last_tick_ - previous, 1.0);
  pool_.poll(now_);

  // One signal often comes twice at once: to the process, and to its group.
  const bool interrupted = interrupts.exchange(0) > 0;
  if (!stop_reason_.empty()) {
    impatient_ = impatient_ || (interrupted && now_ > stopped_at_ + 1);
    return;
  }
  if (interrupted || stop_signal() != 0) {
    stop_reason_ = "got " + signal_name(interrupted ? SIGINT : stop_signal());
  } else if (job_.max_minutes > 0 && supervision_.attempt > 0 &&
             seconds_since_start() > 60 * job_.max_minutes) {
    stop_reason_ = "--max-minutes have passed";  // a restarted job counts them afresh
  } else {
    return;
  }
  stopped_at_ = now_;
  log::info("launch: {}, so the job saves and stops; another Ctrl-C would kill it", stop_reason_);
}

// Waits a moment for hosts that fell silent, longer for the others, and longest for any at all.
std::vector<Host> Supervisor::gather_hosts(const std::set<std::string>& suspects) {
  constexpr double kSuspectSeconds = 4;
  constexpr double kStragglerSeconds = 20;
  constexpr double kOutageSeconds = 600;
  for (const double start = now_; stop_reason_.empty();) {
    tick();
    const double waited = now_ - start;
    const bool settled = !pool_.awaits_any_but() || waited > kStragglerSeconds ||
                         (waited > kSuspectSeconds && !pool_.awaits_any_but(suspects));
    if (settled && !pool_.usable().empty()) return pool_.usable();
    if (supervision_.attempt == 0 ? !pool_.awaits_any_but() : waited > kOutageSeconds) {
      const std::string reason = fmt::format(
          "no host can be used; each needs a login without a password, and {} at that path ({})",
          site_.program, pool_.absences().front());
      write_outcome("failed", reason);
      throw Error(reason);
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(kTickSeconds));
  }
  return {};
}

Plan Supervisor::announce_plan(const std::vector<Host>& hosts) {
  JobShape job = job_;
  if (job.sync && !job.global_batch_given && samples_per_step_ > 0) {
    job.arguments.push_back(fmt::format("--global-batch-size={}", samples_per_step_));
  }
  Site site = site_;
  supervision_.has_checkpoint = policy_.has_checkpoint();
  if (!options_.dry_run) site.environment[cluster::Supervision::kVariable] = supervision_.text();
  Plan plan = make_plan(hosts, job, options_, site);
  for (const std::string& absence : pool_.absences()) {
    log::warn("launch: {}; it joins when it does", absence);
  }
  for (const std::string& note : plan.notes) log::info("launch: {}", note);
  if (!options_.dry_run) log::info("launch: {}", plan.command.text(site_.environment));
  return plan;
}

void Supervisor::read_output(const std::string& line, Attempt& attempt, double seconds) {
  const size_t mark = line.find(Notice::kMark);
  results_ += mark == std::string::npos ? line + "\n" : line.substr(0, mark);
  if (mark == std::string::npos) return;
  const std::optional<Notice> notice = Notice::parse(std::string_view(line).substr(mark));
  if (!notice) return;
  if (notice->kind == Notice::Kind::progress) log::status(notice->text);
  if (notice->kind == Notice::Kind::directory) run_directory_ = notice->text;
  if (notice->kind == Notice::Kind::started) samples_per_step_ = notice->number;
  attempt.hear(*notice, seconds);
}

Ending Supervisor::run_attempt(const Plan& plan) {
  const std::set<std::string> hosts(plan.rank_hosts.begin(), plan.rank_hosts.end());
  Attempt attempt(static_cast<int>(plan.rank_hosts.size()), options_.host_timeout);
  Child mpirun(plan.command, SIGUSR1);
  results_.clear();
  const double start = now_;
  const auto out = [&](const std::string& line) { read_output(line, attempt, now_ - start); };
  const auto err = [](const std::string& line) { log::write(log::Level::info, line); };
  for (bool changed = false; !mpirun.poll(out, err, kTickSeconds);) {
    tick();
    if (!stop_reason_.empty()) attempt.stop();
    if (!changed && job_.resumable && !pool_.usable().empty() &&
        names_of(pool_.usable()) != hosts) {
      log::info("launch: the hosts have changed, so the job restarts at its next checkpoint");
      changed = true;
      attempt.regroup();
    }
    switch (impatient_ ? Request::kill : attempt.next_request(now_ - start)) {
      case Request::save_and_stop: mpirun.signal(SIGUSR1); break;
      case Request::save_without_waiting: mpirun.signal(cluster::kRanksLostSignal); break;
      case Request::terminate: mpirun.signal(SIGTERM); break;
      case Request::kill: mpirun.kill(); break;
      case Request::none: break;
    }
  }
  log::status("");
  return attempt.ending();
}

// Rank 0 may have died before it could say what happened. Taking its lock also fences it, in case
// it is only cut off.
void Supervisor::write_outcome(const std::string& status, const std::string& reason) {
  constexpr uint64_t kMaxLockBytes = 1 << 12;
  const std::string lock = run_directory_ + "/" + checkpoint::kLockFile;
  try {
    if (run_directory_.empty() || !is_file(lock)) return;  // this host may not see the run
    if (read_file(lock, kMaxLockBytes).find(supervision_.launch) == std::string::npos) return;
    checkpoint::RunDirectory directory(run_directory_, 0,
                                       {supervision_.launch, supervision_.attempt + 1, 0, {}});
    std::optional<checkpoint::Record> outcome = checkpoint::read_outcome(run_directory_);
    if (!outcome) return;
    if (supervision_.attempt > 0) {
      outcome->set("workers_lost", workers_lost_).set("restarts", supervision_.attempt);
    }
    directory.write_outcome(status.empty() ? *outcome : with_status(*outcome, status, reason));
  } catch (const Error& error) {
    log::warn("launch: {}", error.what());
  }
}

void Supervisor::run() {
  for (std::set<std::string> suspects;; ++supervision_.attempt) {
    const std::vector<Host> hosts = gather_hosts(suspects);
    if (hosts.empty()) return write_outcome("stopped", stop_reason_);
    const Plan plan = announce_plan(hosts);
    if (options_.dry_run) return fmt::print("{}\n", plan.command.text(site_.environment));

    const Ending ending = run_attempt(plan);
    tick();
    suspects.clear();
    for (const int rank : ending.silent_ranks) suspects.insert(plan.rank_hosts[rank]);
    workers_lost_ += std::max<int64_t>(ending.workers_lost, std::ssize(ending.silent_ranks));
    const Decision decision = policy_.decide(ending, !stop_reason_.empty());
    if (decision.kind == Decision::Kind::succeed) {
      const bool interrupted = !stop_reason_.empty() && ending.outcome != "finished";
      write_outcome(interrupted ? "stopped" : "", stop_reason_);
      std::fputs(results_.c_str(), stdout);
      return;
    }
    if (decision.kind == Decision::Kind::refuse) {
      if (supervision_.attempt > 0) write_outcome("failed", decision.reason);
      throw InputError("launch: the job has refused its input, as it says above");
    }
    if (decision.kind == Decision::Kind::fail) {
      write_outcome("failed", decision.reason);
      throw Error("launch: " + decision.reason);
    }
    write_outcome("running", "");
    log::info("launch: {}; restarting", decision.reason);
    if (!ending.regrouped || ending.cause != cluster::Cause::success) pool_.doubt_all();
  }
}

}  // namespace

void supervise(const LaunchOptions& options, const JobShape& job) {
  constexpr int kMostWorkers = 1024;
  constexpr double kLeastTimeout = 2;  // a few heartbeats
  if (options.workers < 0 || options.workers > kMostWorkers) {
    throw InputError(fmt::format("--workers {}: choose 1 to {}", options.workers, kMostWorkers));
  }
  if (!(options.host_timeout >= kLeastTimeout)) {
    throw InputError(fmt::format("--host-timeout: it must be at least {}", kLeastTimeout));
  }
  catch_signals();
  Supervisor(options, job).run();
}

}  // namespace fastnet::launch
