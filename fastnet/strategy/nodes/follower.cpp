// The master of a node other than rank 0's.

#include "fastnet/cluster/client.h"
#include "fastnet/strategy/nodes/node_master.h"
#include "fastnet/strategy/strategy.h"

namespace fastnet::training {

void run_node_master(cluster::Client& client, const JobSpec& spec) {
  Backend& backend = client.backend();
  const Precision precision = compile_options(spec.options.job.compute, backend).precision;
  const Exchange exchange(spec, precision);
  int shard = 0;
  while (spec.master_rank(shard) != dist::mpi::rank()) ++shard;
  optim::Optimizer optimizer =
      make_optimizer(spec, exchange.shards()[shard].params, backend, precision);
  receive_parameters(client, optimizer);
  const int buckets = cluster::kBucketCount.read(client.open_links());
  NodeMaster node(spec, exchange, backend, precision, buckets, client.links(), optimizer,
                  spec.options.job.deadlines);

  while (true) {
    std::optional<NodeReport> report;
    client.wait_until([&] { return client.has_next() || (report = node.poll()); });
    if (report) {
      client.send(kNodeReport, *report);
      continue;
    }
    const dist::Message message = client.next();
    kNodeCommand.matches(message) ? node.obey(kNodeCommand.read(message))
                                  : send_parts(client, optimizer, message);
  }
}

}  // namespace fastnet::training
