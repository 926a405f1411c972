#include "fastnet/dist/channel.h"

#include <algorithm>

namespace fastnet::dist {

using mpi::Request;

namespace {

// A body may hold all of a network's weights, and MPI counts bytes in an int.
template <class Post>
std::vector<Request> post_in_chunks(Post post, std::string& body, int peer, mpi::Tag tag) {
  constexpr size_t kChunkBytes = size_t{16} << 20;
  std::vector<Request> requests;
  for (size_t at = 0; at < body.size(); at += kChunkBytes) {
    requests.push_back(post(&body[at], std::min(kChunkBytes, body.size() - at), peer, tag));
  }
  return requests;
}

bool all_done(std::vector<Request>& requests) {
  return std::ranges::all_of(requests, &Request::done);
}

}  // namespace

void Channel::send(Kind kind, std::string body) {
  Envelope& sent = outgoing_.emplace_back();
  sent.header = {kind, body.size()};
  sent.body = std::move(body);
  sent.header_request = Request::send(&sent.header, sizeof(Header), peer_, tag_);
  sent.body_requests = post_in_chunks(Request::send, sent.body, peer_, tag_);
}

std::optional<Message> Channel::receive() {
  flush();
  auto& [header, body, header_request, body_requests] = incoming_;
  if (awaiting_ == Awaiting::nothing) {
    header_request = Request::receive(&header, sizeof(Header), peer_, tag_);
    awaiting_ = Awaiting::header;
  }
  if (awaiting_ == Awaiting::header) {
    if (!header_request.done()) return std::nullopt;
    body.assign(header.body_bytes, '\0');
    body_requests = post_in_chunks(Request::receive, body, peer_, tag_);
    awaiting_ = Awaiting::body;
  }
  if (!all_done(body_requests)) return std::nullopt;
  awaiting_ = Awaiting::nothing;
  return Message{header.kind, std::move(body)};
}

bool Channel::flush() {
  while (!outgoing_.empty()) {
    Envelope& oldest = outgoing_.front();
    if (!oldest.header_request.done() || !all_done(oldest.body_requests)) return false;
    outgoing_.pop_front();
  }
  return true;
}

}  // namespace fastnet::dist
