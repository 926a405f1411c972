#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/dist/channel.h"
#include "fastnet/dist/link.h"
#include "fastnet/dist/waiting.h"
#include "fastnet/train/job.h"

namespace fastnet {

// Rank 0's hold on the other ranks, of which a lone rank has none.
class Crew {
 public:
  struct Member {
    explicit Member(int rank) : channel(rank) {}
    int rank() const { return channel.peer(); }

    dist::Channel channel;
    bool gone = false;    // it is dead, or has said goodbye
    bool silent = false;  // it has missed a deadline, so nothing waits for it
  };
  using Take = std::function<void(Member&, const std::string& body)>;

  // `open` gives the back end, with this many threads if it is a CPU's.
  Crew(const Deadlines& deadlines, std::function<Backend&(int threads)> open);

  // Learns where every rank runs.
  void greet(const dist::RankInfo& own);
  // Says that the ranks from this one on compute gradients. That settles each rank's share of the
  // cores, and so opens the back ends.
  void cast(int first_worker);

  Backend& backend() const { return *backend_; }
  dist::Links& links() { return links_; }
  const Deadlines& deadlines() const { return deadlines_; }
  const std::vector<dist::RankInfo>& ranks() const { return ranks_; }
  int size() const { return static_cast<int>(ranks_.size()); }  // with rank 0
  Member& operator[](int rank) { return members_[rank - 1]; }
  int threads_for(int rank) const;
  dist::Backoff backoff() const;

  // Runs `talk` unless the member is gone. If it turns out to be, that is logged and noted.
  void reach(Member& member, const std::function<void()>& talk);
  void tell(int rank, dist::Kind kind, std::string body = {});
  void tell_all(dist::Kind kind, const std::string& body = {});
  // Throws the rank's fault, if that is what it has sent.
  std::optional<dist::Message> receive(int rank);
  // Waits for a message from each of these that lives. Throws if one misses the start-up deadline.
  void gather(std::vector<int> ranks, const Take& take = {});

  // Has both ends of each offer made. Returns why each failed, or an empty text.
  std::vector<std::string> make_links(std::vector<dist::Offer> offers);

  // Call often while busy with something else: it moves transfers along, and assures the others
  // that rank 0 lives. Returns whether anything moved.
  bool keep_alive();
  // Sends the others home, and waits a bounded time for them to let go of the links.
  void dismiss();

 private:
  void open_ends(std::vector<dist::Offer>& offers, int dist::Offer::*end,
                 std::vector<std::string>& refusals);
  void dismiss_ranks(int begin, int end);

  Deadlines deadlines_;
  std::function<Backend&(int)> open_;
  Backend* backend_ = nullptr;
  int first_worker_ = 1;
  std::vector<dist::RankInfo> ranks_;
  std::deque<Member> members_;
  dist::Links links_;
  double last_heartbeat_ = 0;
};

// The whole numbers from `begin` up to `end`.
std::vector<int> rank_range(int begin, int end);

// Whether a rank can spin without taking a core from anybody.
bool has_spare_core(const dist::RankInfo& rank);

}  // namespace fastnet
