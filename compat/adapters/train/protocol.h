#pragma once

namespace fastnet {

template <class T>
T decode(const std::string& body) {
  ByteReader in(body, "a message");
  T value{};
  cluster::read_field(in, value);
  return value;
}

}  // namespace fastnet
