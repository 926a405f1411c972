#pragma once

namespace fastnet {

struct Replica {
  Replica(const Plan& plan, Backend& backend, CompileOptions compile, optim::Optimizer& optimizer,
          int bucket_count, int threads)
      : buckets(optimizer.params().buckets(bucket_count)), working(optimizer.weights()) {
    Device& device = backend.device();
    const DType type = storage_type(compile.precision);
    gradient = device.allocate(optimizer.params().bytes(type));
    if (type != DType::f32) working = (working_copy = device.allocate(gradient.bytes())).data();
    optimizer.publish(working, device.main_queue());
    optimizer.mark_seen(0, device.main_queue());
    compile.buckets = buckets;
    compile.weights = working;
    compile.gradient = gradient.data();
    stepper = std::make_unique<Stepper>(plan, plan.training_program(compile.passes), backend,
                                        compile, threads);
  }

  Update begin_update(optim::Optimizer& optimizer, int64_t step) const {
    Update update = optimizer.begin_update(0, step);
    update.gradient = gradient.data();
    update.working = working_copy.data();
    return update;
  }

  std::vector<Bucket> buckets;
  Buffer gradient;
  Buffer working_copy;
  void* working;
  std::unique_ptr<Stepper> stepper;
};

}  // namespace fastnet
