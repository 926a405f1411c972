#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fastnet/cluster/job_options.h"
#include "fastnet/cluster/messages.h"
#include "fastnet/dist/channel.h"
#include "fastnet/dist/link.h"
#include "fastnet/dist/waiting.h"

namespace fastnet::cluster {

// Another rank has met an error, other than bad input. Rank 0's own state is untouched.
class RankFailed : public Error {
 public:
  using Error::Error;
};

// Rank 0's control plane: rendezvous, heartbeats and shutdown.
class Coordinator {
 public:
  struct Member {
    explicit Member(int rank) : channel(rank) {}
    int rank() const { return channel.peer(); }

    dist::Channel channel;
    bool gone = false;    // it is dead, or has said goodbye
    bool silent = false;  // it has missed a deadline, so nothing waits for it
    bool told_to_leave = false;
    int answered_call = 0;             // the latest roll call
    std::deque<dist::Message> unread;  // that came while rank 0 waited for something else
  };

  // `open` gives the back end, with this many threads if it is a CPU's.
  Coordinator(const Deadlines& deadlines, std::function<Backend&(int threads)> open);

  // Learns where every rank runs.
  void rendezvous(const dist::RankInfo& own);
  // Says that the ranks from this one on compute gradients. That settles each rank's share of the
  // cores, and so opens the back ends. Returns rank 0's.
  Backend& assign_roles(int first_worker);
  // Call it first if the masters are not the lowest ranks: it gives each rank's master.
  void set_node_masters(std::vector<int> masters) { node_masters_ = std::move(masters); }
  bool is_worker(int rank) const {
    return node_masters_.empty() ? rank >= first_worker_ : node_masters_[rank] != rank;
  }

  dist::Links& links() { return links_; }
  const Deadlines& deadlines() const { return deadlines_; }
  const std::vector<dist::RankInfo>& ranks() const { return ranks_; }
  int size() const { return static_cast<int>(ranks_.size()); }  // with rank 0
  Member& operator[](int rank) { return members_[rank - 1]; }
  int threads_for(int rank) const;
  dist::Backoff backoff() const;

  // Runs `talk` unless the member is gone. If it turns out to be, that is logged and noted.
  void reach(Member& member, const std::function<void()>& talk);
  template <class Body>
  void send(int rank, MessageType<Body> type, const Body& body = {}) {
    send_bytes(rank, type.kind, encode(body));
  }
  template <class Body>
  void broadcast(MessageType<Body> type, const Body& body = {}) {
    for (int rank = 1; rank < size(); ++rank) send(rank, type, body);
  }
  // Throws the rank's fault, if that is what it has sent.
  std::optional<dist::Message> receive(int rank);
  void listen(int rank);  // likewise, but leaves any other message for receive()
  // Waits for a message from each of these that lives. Throws if one misses the start-up deadline.
  template <class Body>
  void gather(std::vector<int> ranks, MessageType<Body> type,
              const std::type_identity_t<std::function<void(int rank, const Body&)>>& take = {}) {
    gather_messages(std::move(ranks), [&](int rank, const dist::Message& message) {
      const Body body = type.read(message);
      if (take) take(rank, body);
    });
  }

  // Waits for a stage of start-up that `what` names, and throws as soon as any rank reports a
  // fault.
  void wait_until(const std::function<bool()>& condition, const std::string& what);
  // Those of these ranks that do not answer in time. A rank that is only waiting for another does,
  // so this tells a frozen rank from the ones that it holds up.
  std::vector<int> roll_call(std::vector<int> ranks, double seconds);
  // Throws, and gives the job up, unless all of these masters answer a roll call.
  void require_masters(const std::vector<int>& ranks);
  // Why a rank is known to be lost although MPI has not said so: `fastnet launch` has lost a host,
  // or mpirun is ending the job over a death. Empty otherwise.
  const std::string& known_loss();

  // Has both ends of each offer made and tried. Returns why each failed, or an empty text.
  std::vector<std::string> make_links(std::vector<dist::Offer> offers);

  // Call often while busy with something else: it moves transfers along, and assures the others
  // that rank 0 lives. Returns whether anything moved.
  bool keep_alive();
  // Tells the other ranks to end, without waiting.
  void announce_shutdown();
  // Ends the other ranks, and waits a bounded time for them to let go of the links.
  void shut_down();

 private:
  void send_bytes(int rank, dist::Kind kind, std::string body);
  void gather_messages(std::vector<int> ranks,
                       const std::function<void(int, const dist::Message&)>& take);
  std::optional<dist::Message> read_channel(Member& member);
  void open_ends(std::vector<dist::Offer>& offers, int dist::Offer::*end,
                 std::vector<std::string>& refusals);
  void check_links(const std::vector<dist::Offer>& offers, std::vector<std::string>& refusals);
  void tell_to_leave(int rank);
  bool shut_down_ranks(bool workers);

  Deadlines deadlines_;
  std::function<Backend&(int)> open_;
  Backend* backend_ = nullptr;
  int first_worker_ = 1;
  std::vector<int> node_masters_;
  std::vector<dist::RankInfo> ranks_;
  std::deque<Member> members_;
  dist::Links links_;
  double last_heartbeat_ = 0;
  int roll_calls_ = 0;
  int examined_signal_ = 0;
  std::string known_loss_;
};

// The whole numbers from `begin` up to `end`.
std::vector<int> rank_range(int begin, int end);

// Whether a rank can spin without taking a core from anybody.
bool has_spare_core(const dist::RankInfo& rank);

}  // namespace fastnet::cluster
