#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fastnet/dist/pipe.h"
#include "fastnet/dist/transport.h"

namespace fastnet::dist {

// All that both ends need to know of a link. Plain bytes.
struct Offer {
  int master = 0;  // ranks
  int worker = 0;
  Transport transport = Transport::host;
  size_t weights_bytes = 0;  // of the slot's two buffers
  size_t gradient_bytes = 0;
  size_t chunk_bytes = 0;  // 0 means what suits the transport
  bool same_device = false;
  bool factors = false;    // whether gradients may travel as factors
  MemoryHandle weights{};  // for ipc; the master's end fills these in
  MemoryHandle gradient{};
};

// One end of the connection between a master and a worker: weights go one way, and gradients the
// other. Its buffers are allocated once. If the peer is lost, it notes why and falls still.
class Link {
 public:
  enum class End { master, worker };

  // Throws an Error if the memory cannot be had or reached.
  Link(Device& device, const Offer& offer, End end);

  const Offer& offer() const { return offer_; }
  const Sender& out() const { return out_; }
  const Receiver& in() const { return in_; }
  const std::string& failure() const { return failure_; }

  void send(Piece piece, Event& written) { out_.send(piece, written); }
  void expect(Piece piece);
  void poll();

  bool settled() const { return out_.idle() && in_.missing() == 0; }
  size_t moved_bytes() const { return out_.moved_bytes() + in_.moved_bytes(); }
  // MPI moves a large message only while both ends poll, so neither should sleep now.
  bool under_way() const { return under_way_; }

 private:
  Offer offer_;
  Sender out_;
  Receiver in_;
  std::string failure_;
  bool under_way_ = false;
  double stalled_since_ = 0;
};

// A rank's links, by the rank at their other end.
class Links {
 public:
  // Makes this rank's end of the offer, in place of any to that peer, and completes the offer.
  // Returns why it could not, or nothing.
  std::string open(Device& device, Offer& offer);
  // Keeps memory that messages may use for as long as the links live.
  std::byte* keep(Buffer buffer) { return kept_.emplace_back(std::move(buffer)).data(); }
  void close() { links_.clear(); }
  void close(int peer) { links_.erase(peer); }

  Link* find(int peer) const;
  Link& operator[](int peer) const { return *links_.at(peer); }

  bool poll();  // whether anything moved
  bool under_way() const;
  // These two overlook the links that have failed.
  bool all_sent() const;
  bool all_settled() const;
  std::string failure() const;  // of any
  size_t bytes_in() const;
  size_t bytes_out() const;

 private:
  std::vector<Buffer> kept_;
  std::map<int, std::unique_ptr<Link>> links_;
};

}  // namespace fastnet::dist
