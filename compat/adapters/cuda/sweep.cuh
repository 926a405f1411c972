#pragma once

namespace fastnet::cuda {

template <class T, class Source>
void sweep(const Source& source, const Tail& tail, const Context& c) {
  launch_elementwise<T>(source, tail, c);
}

}  // namespace fastnet::cuda
