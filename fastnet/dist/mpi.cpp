#include "fastnet/dist/mpi.h"

#include <dlfcn.h>
#include <fmt/format.h>
#define OMPI_SKIP_MPICXX  // Open MPI 4's C++ bindings would need a library of their own
#include <mpi.h>
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "fastnet/core/log.h"
#include "fastnet/dist/host_ranks.h"
#include "fastnet/dist/interfaces.h"
#include "fastnet/dist/launcher.h"
#include "fastnet/dist/waiting.h"

namespace fastnet::dist::mpi {
namespace {

constexpr int kAllRanks = -1;
constexpr double kLeaveSeconds = 5;

struct World {
  MPI_Comm ranks = MPI_COMM_WORLD;
  bool started = false;
  bool borrowed = false;  // the program has initialised MPI itself, and so will finalise it
  bool abandoned = false;
  bool master_lost = false;
  int rank = 0;
  int size = 1;
  double patience_seconds = kLeaveSeconds;  // for rank 0's farewell
};

World& world() {
  static World state;
  return state;
}

// MPI_Init and MPI_Finalize wait for every rank, and have no deadline of their own. So another
// thread calls `watch` with the seconds that have passed, and that may end the process.
void call_watched(const std::function<void()>& call, const std::function<void(double)>& watch) {
  constexpr std::chrono::duration<double> kTick(0.25);
  std::promise<void> returned;
  const std::jthread watchdog([&, signal = returned.get_future()] {
    for (int ticks = 1; signal.wait_for(kTick) != std::future_status::ready; ++ticks) {
      watch(ticks * kTick.count());
    }
  });
  call();
  returned.set_value();
}

[[noreturn]] void end_job(int status) {
  kill_other_ranks();
  std::_Exit(status);
}

// Under ULFM nothing tells MPI_Init that a rank has died on its way there.
void watch_start(const Seat& seat, double waited, double timeout_seconds) {
  constexpr double kLookEverySeconds = 4;
  constexpr double kWarnSeconds = 30;
  constexpr const char* kUnknown =
      "some other rank has died or not reached MPI_Init, and MPI cannot say which";
  if (waited >= timeout_seconds) {
    log::error("rank {} has waited {} s (--startup-timeout): {}", seat.rank, timeout_seconds,
               kUnknown);
    end_job(1);
  }
  if (waited == kWarnSeconds && seat.rank < 2) {
    log::warn("rank {} has waited {} s: {}; it waits until --startup-timeout", seat.rank, waited,
              kUnknown);
  }
  if (std::fmod(waited, kLookEverySeconds) != 0) return;
  const std::optional<std::vector<int>> alive = ranks_alive_on_host();
  if (!alive || std::ssize(*alive) >= seat.local_size || alive->front() != seat.rank) return;
  log::error("a rank died before MPI_Init: of the {} on the host of rank {}, only {} live",
             seat.local_size, seat.rank, fmt::join(*alive, ", "));
  kill(getppid(), SIGTERM);  // Open MPI's own process, which at this stage would end with 0
  std::_Exit(1);
}

void initialize(const Seat& seat) {
  int initialized = 0;
  MPI_Initialized(&initialized);
  world().borrowed = initialized != 0;
  if (world().borrowed) {
    MPI_Comm_dup(MPI_COMM_WORLD, &world().ranks);  // keeps our messages apart from the program's
    return;
  }
  if (seat.local_size < seat.size) exclude_host_only_interfaces();
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
}

bool finalized() {
  int ended = 0;
  MPI_Finalized(&ended);
  return ended != 0;
}

// When two ranks abort at once, Open MPI 5's mpirun can deadlock, or end with status 0. So they
// take turns, and the first one's abort ends the rest.
void wait_for_turn_to_abort(int status) {
  constexpr std::chrono::milliseconds kTurn(500);  // mpirun takes half of that to kill a job
  constexpr int kTurns = 6;
  // A rank with nothing to report lets all others have their word first.
  const int late = status == 0 && rank() != 0 ? kTurns : 0;
  std::this_thread::sleep_for(kTurn * (late + std::min(rank(), kTurns)));
}

int dead_ranks() {
  int count = 0;
#if defined(OMPI_HAVE_MPI_EXT_FTMPI)
  MPI_Group dead = MPI_GROUP_NULL;
  if (fault_tolerant() && MPIX_Comm_get_failed(world().ranks, &dead) == MPI_SUCCESS) {
    MPI_Group_size(dead, &count);
    MPI_Group_free(&dead);
  }
#endif
  return count;
}

void abort_job(int status) {
  // Any other rank leaves the job to rank 0, which may still be saving.
  if (fault_tolerant() && (rank() == 0 || world().master_lost)) end_job(status);
  // mpirun ends with 0 if the last rank alive aborts, whatever status it gives.
  if (size() > 1 && dead_ranks() == size() - 1) std::_Exit(status);
  MPI_Abort(MPI_COMM_WORLD, status);
}

// After a rank's death MPI_Finalize may never return, so its deadline must be short. The others
// therefore enter it only when rank 0, which may have much left to do, says that it is coming.
void exchange_farewells() {
  const double deadline = now_seconds() + (rank() == 0 ? kLeaveSeconds : world().patience_seconds);
  const auto exchange = [deadline](auto post, int peer) {
    try {
      Request word = post(nullptr, 0, peer, Tag::farewell);
      poll_until(deadline - now_seconds(),
                 [&word] { return word.done() ? Poll::done : Poll::idle; });
    } catch (const PeerLost&) {  // NOLINT(bugprone-empty-catch): the dead need no farewell
    }
  };
  if (rank() == 0) {
    for (int peer = 1; peer < size(); ++peer) exchange(Request::send, peer);
  } else {
    exchange(Request::receive, 0);
  }
}

void check(int result, const char* call, int peer) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  const std::string who = peer == kAllRanks ? "a rank" : fmt::format("rank {}", peer);
  throw PeerLost(fmt::format("{} is lost ({} on rank {}: {})", who, call, rank(), text.data()));
}

int checked_count(size_t bytes) {
  if (bytes > Request::kMaxBytes) {
    throw Error(fmt::format("a message of {} bytes is too large to send whole", bytes));
  }
  return static_cast<int>(bytes);
}

}  // namespace

void start(double timeout_seconds) {
  if (started()) return;
  const Seat seat = launcher_seat();
  if (finalized()) throw Error("MPI has been finalised, so this process cannot join a job");
  call_watched([&seat] { initialize(seat); },
               [&](double waited) { watch_start(seat, waited, timeout_seconds); });
  world().started = true;
  MPI_Comm_set_errhandler(world().ranks, MPI_ERRORS_RETURN);
  MPI_Comm_rank(world().ranks, &world().rank);
  MPI_Comm_size(world().ranks, &world().size);
  if (seat.launched && seat.size != size()) {
    throw InputError(fmt::format(
        "the launcher started {} ranks, but MPI sees {}; use the mpirun of {}, which fastnet was "
        "built with (`. scripts/env` puts it on PATH), or `srun --mpi=pmix`",
        seat.size, size(), library()));
  }
}

bool started() { return world().started; }
int rank() { return world().rank; }
int size() { return world().size; }

bool cuda_aware() {
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
  return started() && MPIX_Query_cuda_support() != 0;
#else
  return false;
#endif
}

bool fault_tolerant() {
#if defined(OMPI_HAVE_MPI_EXT_FTMPI)
  int* enabled = nullptr;
  int found = 0;
  if (started()) MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, static_cast<void*>(&enabled), &found);
  return found != 0 && *enabled != 0;
#else
  return false;
#endif
}

std::string library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string whole = text.data();
  return whole.substr(0, whole.find_first_of(",\n"));
}

std::string prefix() {
  Dl_info library{};
  if (dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &library) == 0) return "";
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored).parent_path().parent_path();
}

bool has_ulfm() {
#if defined(OMPI_HAVE_MPI_EXT_FTMPI)
  return true;
#else
  return false;
#endif
}

void note_master_lost() { world().master_lost = true; }

void abandon() { world().abandoned = true; }

bool abandoned() { return world().abandoned; }

void extend_finish(double seconds) { world().patience_seconds += seconds; }

void finish(int status) {
  if (!started() || finalized() || (world().borrowed && !abandoned())) return;
  if (!abandoned()) exchange_farewells();  // abandons the job if a message is left in flight
  if (abandoned()) wait_for_turn_to_abort(status);
  const auto leave = [status] {
    if (abandoned()) abort_job(status);
    MPI_Finalize();
  };
  // Rank 0's status is the job's, so it gives up first.
  const double allowed = kLeaveSeconds + (rank() == 0 ? 0 : 2);
  call_watched(leave, [=, ends_job = rank() == 0 || !abandoned()](double waited) {
    if (waited < allowed) return;
    if (ends_job) kill_other_ranks();
    std::_Exit(status);
  });
}

struct Request::Pending {
  MPI_Request handle = MPI_REQUEST_NULL;
  int peer = 0;
  std::vector<float> addends;  // of a sum that is not made in place

  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  explicit Pending(int rank) : peer(rank) {}

  ~Pending() {
    // Once the job is abandoned MPI is not called again, so it cannot touch a freed buffer.
    if (handle == MPI_REQUEST_NULL || world().abandoned) return;
    int done = 0;
    if (peer != kAllRanks) MPI_Cancel(&handle);
    if (MPI_Test(&handle, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0) abandon();
  }
};

Request::Request() = default;
Request::~Request() = default;
Request::Request(Request&& other) noexcept = default;
Request& Request::operator=(Request&& other) noexcept = default;

Request Request::send(const void* data, size_t bytes, int peer, Tag tag) {
  Request request;
  request.pending_ = std::make_unique<Pending>(peer);
  check(MPI_Isend(data, checked_count(bytes), MPI_BYTE, peer, static_cast<int>(tag), world().ranks,
                  &request.pending_->handle),
        "MPI_Isend", peer);
  return request;
}

Request Request::receive(void* data, size_t bytes, int peer, Tag tag) {
  Request request;
  request.pending_ = std::make_unique<Pending>(peer);
  check(MPI_Irecv(data, checked_count(bytes), MPI_BYTE, peer, static_cast<int>(tag), world().ranks,
                  &request.pending_->handle),
        "MPI_Irecv", peer);
  return request;
}

Request Request::sum(float* values, size_t count) {
  Request request;
  request.pending_ = std::make_unique<Pending>(kAllRanks);
  // In place, Open MPI sums along a tree, whose root's link carries the buffer several times.
  // Otherwise it does a reduce-scatter and an all-gather, which between hosts is worth a copy.
  static const bool kOneHost = launcher_seat().local_size == size();
  std::vector<float>& addends = request.pending_->addends;
  if (!kOneHost) addends.assign(values, values + count);
  check(MPI_Iallreduce(kOneHost ? MPI_IN_PLACE : addends.data(), values, checked_count(count),
                       MPI_FLOAT, MPI_SUM, world().ranks, &request.pending_->handle),
        "MPI_Iallreduce", kAllRanks);
  return request;
}

bool Request::done() {
  if (!pending_) return true;
  int finished = 0;
  check(MPI_Test(&pending_->handle, &finished, MPI_STATUS_IGNORE), "MPI_Test", pending_->peer);
  if (finished != 0) pending_.reset();
  return finished != 0;
}

}  // namespace fastnet::dist::mpi
