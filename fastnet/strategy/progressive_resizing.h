#pragma once

// Training at the sizes of --train-size, which may differ from the tests' and grow with the epochs.

#include <memory>

#include "fastnet/config/job_spec.h"
#include "fastnet/graph/backend.h"

namespace fastnet::training {

// `program` is the job's training program. Every size is compiled now, so that a worker never falls
// silent later and a lack of memory shows at once.
std::unique_ptr<Executor> compile_for_training(const JobSpec& spec, const Program& program,
                                               Backend& backend, CompileOptions compile);

// Each batch has its epoch's size. `spec` must outlive the loader.
std::unique_ptr<data::DataLoader> make_training_loader(const JobSpec& spec, Device& device,
                                                       int threads);

}  // namespace fastnet::training
