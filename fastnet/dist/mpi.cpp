#include "fastnet/dist/mpi.h"

#include <fmt/core.h>
#define OMPI_SKIP_MPICXX  // Open MPI 4's C++ bindings would need a library of their own
#include <mpi.h>
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <future>
#include <thread>

#include "fastnet/dist/launcher.h"
#include "fastnet/dist/waiting.h"

namespace fastnet::dist::mpi {
namespace {

constexpr int kAllRanks = -1;
constexpr double kLeaveSeconds = 5;

struct World {
  bool started = false;
  bool abandoned = false;
  int rank = 0;
  int size = 1;
  double patience_seconds = kLeaveSeconds;  // for rank 0's farewell
};

World& world() {
  static World state;
  return state;
}

// MPI_Init and MPI_Finalize wait for every rank, and have no deadline of their own.
void call_or_exit(const std::function<void()>& call, double seconds, int status,
                  const std::string& last_words) {
  std::promise<void> returned;
  const std::jthread watchdog([&, signal = returned.get_future()] {
    if (signal.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready)
      return;
    std::fputs(last_words.c_str(), stderr);
    std::_Exit(status);
  });
  call();
  returned.set_value();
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
  if (fault_tolerant() && MPIX_Comm_get_failed(MPI_COMM_WORLD, &dead) == MPI_SUCCESS) {
    MPI_Group_size(dead, &count);
    MPI_Group_free(&dead);
  }
#endif
  return count;
}

void abort_job(int status) {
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
  int provided = 0;
  call_or_exit([&] { MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided); },
               timeout_seconds, 1,
               fmt::format("error: rank {}: not every rank reached MPI_Init within {} s; see "
                           "--startup-timeout\n",
                           seat.rank, timeout_seconds));
  world().started = true;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &world().rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world().size);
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

void abandon() { world().abandoned = true; }

bool abandoned() { return world().abandoned; }

void extend_finish(double seconds) { world().patience_seconds += seconds; }

void finish(int status) {
  if (!started()) return;
  if (!abandoned()) exchange_farewells();  // abandons the job if a message is left in flight
  if (abandoned()) wait_for_turn_to_abort(status);
  const auto leave = [status] {
    if (abandoned()) abort_job(status);
    MPI_Finalize();
  };
  call_or_exit(leave, kLeaveSeconds, status, "");
}

struct Request::Pending {
  MPI_Request handle = MPI_REQUEST_NULL;
  int peer = 0;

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
  check(MPI_Isend(data, checked_count(bytes), MPI_BYTE, peer, static_cast<int>(tag), MPI_COMM_WORLD,
                  &request.pending_->handle),
        "MPI_Isend", peer);
  return request;
}

Request Request::receive(void* data, size_t bytes, int peer, Tag tag) {
  Request request;
  request.pending_ = std::make_unique<Pending>(peer);
  check(MPI_Irecv(data, checked_count(bytes), MPI_BYTE, peer, static_cast<int>(tag), MPI_COMM_WORLD,
                  &request.pending_->handle),
        "MPI_Irecv", peer);
  return request;
}

Request Request::sum(float* values, size_t count) {
  Request request;
  request.pending_ = std::make_unique<Pending>(kAllRanks);
  check(MPI_Iallreduce(MPI_IN_PLACE, values, checked_count(count), MPI_FLOAT, MPI_SUM,
                       MPI_COMM_WORLD, &request.pending_->handle),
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
