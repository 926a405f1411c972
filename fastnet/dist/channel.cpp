#include "fastnet/dist/channel.h"

namespace fastnet::dist {

using mpi::Request;

void Channel::send(Kind kind, std::string body) {
  Envelope& sent = outgoing_.emplace_back();
  sent.header = {kind, body.size()};
  sent.body = std::move(body);
  sent.header_request = Request::send(&sent.header, sizeof(Header), peer_, tag_);
  sent.body_request = Request::send(sent.body.data(), sent.body.size(), peer_, tag_);
}

std::optional<Message> Channel::receive() {
  flush();
  auto& [header, body, header_request, body_request] = incoming_;
  if (awaiting_ == Awaiting::nothing) {
    header_request = Request::receive(&header, sizeof(Header), peer_, tag_);
    awaiting_ = Awaiting::header;
  }
  if (awaiting_ == Awaiting::header) {
    if (!header_request.done()) return std::nullopt;
    body.assign(header.body_bytes, '\0');
    body_request = Request::receive(body.data(), body.size(), peer_, tag_);
    awaiting_ = Awaiting::body;
  }
  if (!body_request.done()) return std::nullopt;
  awaiting_ = Awaiting::nothing;
  return Message{header.kind, std::move(body)};
}

bool Channel::flush() {
  while (!outgoing_.empty()) {
    Envelope& oldest = outgoing_.front();
    if (!oldest.header_request.done() || !oldest.body_request.done()) return false;
    outgoing_.pop_front();
  }
  return true;
}

}  // namespace fastnet::dist
