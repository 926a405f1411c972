#pragma once

#include "fastnet/cpu/context.h"

namespace fastnet::cpu {

// Groups a program's ops into the tasks that make_job() can run.
std::vector<Task> make_tasks(const Context& context);

Job make_job(const Task& task, Context& context);

}  // namespace fastnet::cpu
