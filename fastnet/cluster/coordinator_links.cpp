// The coordinator's part in making links: both ends open, and then a pattern goes there and back.

#include <fmt/core.h>

#include <list>
#include <map>

#include "fastnet/cluster/coordinator.h"
#include "fastnet/dist/link_check.h"

namespace fastnet::cluster {
namespace {

using dist::Offer;

// Questions about offers, to other ranks. Each rank answers its own in order.
class Questions {
 public:
  Questions(Coordinator& coordinator, std::vector<std::string>& refusals)
      : coordinator_(coordinator), refusals_(refusals) {}

  void ask(int rank, MessageType<Offer> type, const std::vector<Offer>& offers, size_t index) {
    coordinator_.send(rank, type, offers[index]);
    asked_[rank].push_back(index);
    awaited_.push_back(rank);
  }

  void gather(const std::function<void(size_t index, const Offer&)>& take = {}) {
    coordinator_.gather(awaited_, kLinkAnswer, [&](int rank, const LinkAnswer& answer) {
      const size_t index = asked_[rank].front();
      asked_[rank].pop_front();
      if (take) take(index, answer.offer);
      if (!answer.refusal.empty())
        refusals_[index] = fmt::format("rank {}: {}", rank, answer.refusal);
    });
  }

 private:
  Coordinator& coordinator_;
  std::vector<std::string>& refusals_;
  std::map<int, std::deque<size_t>> asked_;
  std::vector<int> awaited_;  // a rank appears once for each answer that it owes
};

}  // namespace

std::vector<std::string> Coordinator::make_links(std::vector<Offer> offers) {
  std::vector<std::string> refusals(offers.size());
  open_ends(offers, &Offer::master, refusals);  // first, since they fill in the handles
  open_ends(offers, &Offer::worker, refusals);
  check_links(offers, refusals);

  // A master may not replace memory that a worker still maps.
  Questions closing(*this, refusals);
  for (size_t i = 0; i < offers.size(); ++i) {
    if (refusals[i].empty()) continue;
    if (offers[i].worker == 0) {
      links_.close(offers[i].master);
    } else {
      closing.ask(offers[i].worker, kLinkClose, offers, i);
    }
  }
  closing.gather();
  return refusals;
}

void Coordinator::open_ends(std::vector<Offer>& offers, int Offer::*end,
                            std::vector<std::string>& refusals) {
  Questions questions(*this, refusals);
  for (size_t i = 0; i < offers.size(); ++i) {
    if (!refusals[i].empty()) continue;
    if (offers[i].*end == 0) {
      refusals[i] = links_.open(backend_->device(), offers[i]);
    } else {
      questions.ask(offers[i].*end, kLinkOffer, offers, i);
    }
  }
  questions.gather([&offers](size_t i, const Offer& completed) { offers[i] = completed; });
}

// The other ranks check one link at a time, all in the same order, so none waits in a circle.
void Coordinator::check_links(const std::vector<Offer>& offers,
                              std::vector<std::string>& refusals) {
  const auto gone = [this](int rank) { return rank != 0 && (*this)[rank].gone; };
  Questions questions(*this, refusals);
  std::list<std::pair<size_t, dist::LinkCheck>> own;
  for (size_t i = 0; i < offers.size(); ++i) {
    if (!refusals[i].empty() || gone(offers[i].master) || gone(offers[i].worker)) continue;
    for (const int rank : {offers[i].master, offers[i].worker}) {
      if (rank == 0) {
        own.emplace_back(i, dist::LinkCheck(backend_->device(), links_, offers[i]));
      } else {
        questions.ask(rank, kLinkCheck, offers, i);
      }
    }
  }
  const auto ended = [&refusals](auto& check) {
    const std::optional<std::string> verdict = check.second.poll();
    if (verdict) refusals[check.first] = *verdict;
    return verdict.has_value();
  };
  wait_until(
      [&] {
        own.remove_if(ended);
        return own.empty();
      },
      "the test of the links");
  questions.gather();
}

}  // namespace fastnet::cluster
