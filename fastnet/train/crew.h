#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/dist/channel.h"
#include "fastnet/dist/transport.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/train/job.h"

namespace fastnet {

// The master's hold on its workers, of which a lone rank has none.
class Crew {
 public:
  struct Member {
    explicit Member(int rank) : channel(rank) {}
    int rank() const { return channel.peer(); }

    dist::Channel channel;
    std::unique_ptr<dist::Link> link;
    bool gone = false;    // it is dead, or has said goodbye
    bool silent = false;  // it has missed a deadline, so nothing waits for it
  };

  explicit Crew(const Deadlines& deadlines);

  // Learns where every rank runs, and tells each worker its share of the cores.
  void greet(const dist::RankInfo& own);
  void set_backend(Backend& backend) { backend_ = &backend; }

  Backend& backend() const { return *backend_; }
  const Deadlines& deadlines() const { return deadlines_; }
  const std::vector<dist::RankInfo>& ranks() const { return ranks_; }  // the master's first
  int size() const { return static_cast<int>(members_.size()); }
  Member& operator[](int worker) { return members_[worker]; }
  int threads_for(int rank) const;
  dist::Backoff backoff() const;

  // Runs `talk` unless the member is gone. If it turns out to be, that is logged and noted.
  static void reach(Member& member, const std::function<void()>& talk);
  // For use within reach(). Throws the worker's fault, if that is what it has sent.
  static std::optional<dist::Message> receive(Member& member);
  void tell_all(dist::Kind kind, const std::string& body = {});

  // Gives every member a link for buffers of `bytes`, by the fastest transport from `wanted` on
  // that works, and logs why it passes one over.
  dist::Transport connect(dist::Transport wanted, size_t bytes, size_t chunk_bytes);
  // The same with one transport, and perhaps one rank. Returns why it failed, or nothing.
  std::string try_transport(dist::Transport transport, size_t bytes, size_t chunk_bytes,
                            std::optional<int> only_rank = {});

  // Call often while busy with something else: it moves transfers along, and assures the workers
  // that the master lives.
  void keep_alive();
  bool transferring() const;
  // Sends the workers home, and waits a bounded time for them to let go of the links.
  void dismiss();

 private:
  // Waits for a message from each member, and gives up on those who miss the start-up deadline.
  void gather(const std::function<void(Member&, const std::string& body)>& take);
  void move_links();

  Deadlines deadlines_;
  Backend* backend_ = nullptr;
  std::vector<dist::RankInfo> ranks_;
  std::deque<Member> members_;
  double last_heartbeat_ = 0;
};

// Whether a rank can spin without taking a core from anybody.
bool has_spare_core(const dist::RankInfo& rank);

}  // namespace fastnet
