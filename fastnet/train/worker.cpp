// A worker gets weights and a batch, computes the gradient, sends it, and starts again.

#include "fastnet/train/loop.h"
#include "fastnet/train/stepper.h"
#include "fastnet/train/uplink.h"

namespace fastnet {
namespace {

void compute_gradient(Uplink& uplink, dist::Link& link, Stepper& stepper,
                      const std::vector<dist::ByteRange>& ranges, const dist::Deal& deal) {
  const int buckets = static_cast<int>(ranges.size());
  Executor& executor = stepper.executor();
  for (const dist::ByteRange& range : ranges) link.in.expect(range);
  stepper.fetch(deal);
  for (int b = 0; b < buckets; ++b) {
    uplink.wait_until([&] { return link.in.missing() < buckets - b; });
    // Only now, so that a GPU shared with the master gets the step in one burst.
    if (b == 0) stepper.load();
    executor.run(b);
  }
  for (int b = buckets; b-- > 0;) link.out.send(ranges[b], executor.gradient_ready(b));
  uplink.wait_until([&] { return executor.can_collect(); });
  uplink.send(dist::Kind::trailer, encode(stepper.collect()));
}

}  // namespace

void run_worker(Uplink& uplink, const TrainOptions& own) {
  const Plan plan = decode_plan(uplink.next().body, own);
  dist::Link& link = *uplink.connect();
  const ParamLayout& params = plan.network.params();

  CompileOptions compile = compile_options(plan.options.job.compute, uplink.backend());
  compile.buckets = params.buckets(decode<int>(uplink.next().body));
  compile.weights = link.in.data();
  compile.gradient = link.out.data();
  const auto ranges = byte_ranges(params, compile.buckets, compile.precision);
  Stepper stepper(plan, uplink.backend(), compile, uplink.threads());
  uplink.backend().device().main_queue().synchronize();

  uplink.send(dist::Kind::ready);
  while (true) {
    compute_gradient(uplink, link, stepper, ranges, decode<dist::Deal>(uplink.next().body));
  }
}

}  // namespace fastnet
