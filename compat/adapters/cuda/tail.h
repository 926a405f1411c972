#pragma once

namespace fastnet::cuda {

inline void add_sweep(Lowering& lowering, Launch launch, Tail tail, bool whole_rows, SweepRun run) {
  add_elementwise(lowering, std::move(launch), tail, whole_rows, std::move(run));
}
inline void add_sweep(Lowering& lowering, const Task& task, const Tail& tail, bool whole_rows,
                      SweepRun run) {
  add_elementwise(lowering, task, tail, whole_rows, std::move(run));
}

}  // namespace fastnet::cuda
