#pragma once

// The life of a job, whatever its work: each rank opens its device, all meet at rank 0, and rank 0
// ends by shutting the others down. A fault on any rank is thrown once, on rank 0.

#include <exception>
#include <functional>

#include "fastnet/cluster/job_options.h"

namespace fastnet::cluster {

class Coordinator;
class Client;

// Runs `lead` on rank 0, which must call Coordinator::assign_roles(), and `follow` on every other
// rank. Call it within run_main().
void run_job(const JobOptions& options, const std::function<void(Coordinator&)>& lead,
             const std::function<void(Client&)>& follow);

// Joins the job only to end it with `fault`.
void fail_job(const std::exception_ptr& fault);

}  // namespace fastnet::cluster
