#include "fastnet/cuda/compiler/generated.h"

#include <algorithm>
#include <set>

#include "fastnet/cuda/backend.h"
#include "fastnet/cuda/compiler/codegen.h"
#include "fastnet/cuda/compiler/concat_gradient.h"
#include "fastnet/cuda/compiler/fusion_rules.h"
#include "fastnet/graph/tuning_cache.h"

namespace fastnet::cuda {

void GeneratedKernels::lower(Lowering& lowering, const Task& task) {
  std::string name = task.name();
  for (const GeneratedKernel& kernel :
       generate(lowering.program, task, lowering.compute_type(), lowering.multiprocessors())) {
    auto& slot = by_source_[kernel.source];
    if (!slot) slot = std::make_shared<std::optional<LoadedKernel>>();
    std::vector<Value> tensors = kernel.inputs;
    tensors.insert(tensors.end(), kernel.outputs.begin(), kernel.outputs.end());
    const auto run = [slot, tensors, blocks = kernel.blocks,
                      threads = kernel.threads](const Context& c) {
      std::vector<const void*> arguments(tensors.size());
      std::ranges::transform(tensors, arguments.begin(), [&](Value x) { return c.at(x); });
      arguments.push_back(&c.input->batch.count);
      slot->value().launch(blocks, threads, std::move(arguments), c.stream);
    };
    const auto is_gradient = [&](Value y) {
      return lowering.program[y].home == Tensor::Home::gradient;
    };
    const bool chore = std::ranges::all_of(task.writes, is_gradient) ||
                       std::ranges::all_of(kernel.outputs, is_gradient);
    lowering.add({name, chore ? Lane::chores : Lane::main, kernel.inputs, kernel.outputs, run});
    name = task.ops.back().layer + ": totals";
  }
}

void GeneratedKernels::load(const GpuDevice& device) const {
  std::vector<std::string> sources;
  for (const auto& [source, slot] : by_source_) sources.push_back(source);
  const int capability = device.properties().major * 10 + device.properties().minor;
  const std::vector<std::string> codes =
      compile_sources(sources, capability, TuningCache::default_directory());
  for (size_t i = 0; i < sources.size(); ++i) {
    by_source_.at(sources[i])->emplace(codes[i], kGeneratedName);
  }
}

std::optional<size_t> precompile(Program program, const CompileOptions& options, int capability,
                                 int multiprocessors, const std::string& cache) {
  if (options.passes.share_norm) defer_concat_gradients(program);
  std::set<std::string> sources;
  for (const Task& task : make_tasks(program, options.passes)) {
    if (!is_loop(program, task)) continue;
    for (GeneratedKernel& kernel :
         generate(program, task, storage_type(options.precision), multiprocessors)) {
      sources.insert(std::move(kernel.source));
    }
  }
  return compile_sources({sources.begin(), sources.end()}, capability, cache).size();
}

}  // namespace fastnet::cuda
