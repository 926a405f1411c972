#include "fastnet/commands/scaling_model.h"

#include <algorithm>

#include "fastnet/strategy/ps/connections.h"

namespace fastnet::training {
namespace {

// From the very transfer plan that training would use.
dist::Traffic traffic_of(const Network& network, const ScalingOptions& options, int masters) {
  const Exchange exchange(network, options.batch_size, masters, options.precision);
  dist::Traffic traffic;
  for (int master = 0; master < masters; ++master) {
    const TransferPlan transfers = exchange.transfer_plan(master, options.factors);
    const auto down = static_cast<double>(transfers.download_bytes());
    const auto up = static_cast<double>(transfers.upload_bytes());
    traffic.download += down;
    traffic.upload += up;
    traffic.busiest_download = std::max(traffic.busiest_download, down);
    traffic.busiest_upload = std::max(traffic.busiest_upload, up);
  }
  return traffic;
}

}  // namespace

std::string ScalingPrediction::flags() const {
  if (masters == kPerNode) return "--masters per-node";
  return masters == 0 ? "--mode sync" : "--masters " + std::to_string(masters);
}

std::vector<ScalingPrediction> predict_scaling(const Network& network,
                                               const ScalingOptions& options) {
  const ParamLayout& params = network.params();
  const auto bytes = static_cast<double>(params.bytes(storage_type(options.precision)));
  const int64_t most_masters = std::ranges::max(params.params(), {}, &ParamInfo::size).rows;
  std::vector<ScalingPrediction> rows;
  for (const int gpus : options.gpu_counts) {
    rows.push_back({gpus, 0, options.batch_size * dist::sync_rate(options.costs, bytes, gpus)});
    for (int masters = 1; masters <= gpus / 2 && masters <= most_masters; masters *= 2) {
      const double rate =
          dist::async_rate(options.costs, traffic_of(network, options, masters), gpus - masters);
      rows.push_back({gpus, masters, options.batch_size * rate});
    }
    rows.push_back({gpus, ScalingPrediction::kPerNode,
                    options.batch_size * dist::per_node_rate(options.costs, bytes, gpus)});
  }
  return rows;
}

}  // namespace fastnet::training
