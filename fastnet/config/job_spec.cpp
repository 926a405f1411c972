#include "fastnet/config/job_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "fastnet/config/data_settings.h"
#include "fastnet/config/input_choice.h"
#include "fastnet/core/bytes.h"
#include "fastnet/core/format.h"
#include "fastnet/core/random.h"
#include "fastnet/dist/mpi.h"
#include "fastnet/net/plugin.h"

namespace fastnet::training {
namespace {

Network make_network(const NetworkSource& source, Shape input, const data::DataSet& data,
                     const TrainOptions& options) {
  return network_for(source, network_options(options, data, input), data);
}

Preprocessing first_preprocessing(const TrainOptions& options, const NetworkSource& source,
                                  const data::DataSet& data) {
  const std::optional<Shape> input = options.input.empty() ? data.input : input_of(options);
  InputSettings wanted;
  if (input) wanted = make_network(source, *input, data, options).input_settings();
  if (options.data.empty()) wanted.crop.reset();  // a benchmark's noise is not worth resampling
  return choose_preprocessing(with_flags(wanted, options), input, data);
}

// Adds the flags' overrides to those that a saved network came with, and gives both the result.
NetworkSource overridden(NetworkSource source, parser::Overrides& flags) {
  std::vector<std::string> keys = source.overrides.keys;
  for (const std::string& key : flags.keys) {
    std::erase(keys, key);
    keys.push_back(key);
  }
  flags.keys = keys;
  source.overrides = flags;
  return source;
}

void put_file(ByteWriter& out, const SourceFile& file) {
  out.put_text(file.name);
  out.put_text(file.text);
}

SourceFile get_file(ByteReader& in) {
  return {.name = std::string(in.get_text()), .text = std::string(in.get_text())};
}

// The settings that belong to the job, rather than to one rank.
bool is_shared(const Setting& setting) {
  if (setting.name == "layer-params") return false;
  if (setting.name == "global-batch-size") return true;
  return setting.on_resume != Setting::OnResume::unsaved || setting.name == "masters";
}

void check_same_files(const NetworkFiles& own, const NetworkSource& masters,
                      const std::vector<uint64_t>& masters_plugins) {
  if (load_plugins(own.plugins) != masters_plugins) {
    throw InputError("its plug-ins differ from the master's; give every rank the same --plugin");
  }
  if (own.path.empty()) return;
  const NetworkSource source = read_network_source(own.path, own.layer_params);
  const auto check = [](const SourceFile& file, const std::optional<SourceFile>& other) {
    if (other && file.text == other->text) return;
    throw InputError(file.name + " differs from the master's; give every rank the same files");
  };
  check(source.layers, masters.layers);
  if (source.params) check(*source.params, masters.params);
}

}  // namespace

int JobSpec::workers() const { return std::max(1, dist::mpi::size() - first_worker()); }

int64_t JobSpec::samples_per_step() const {
  if (sync() && options.global_batch_size > 0) return options.global_batch_size;
  return options.batch_size * (sync() ? workers() : 1);
}

void JobSpec::set_global_batch_size(int64_t samples) {
  options.global_batch_size = samples;
  options.batch_size = ceil_div<int64_t>(samples, workers());
}

int JobSpec::masters() const {
  if (!per_node()) return static_cast<int>(std::max<int64_t>(1, options.masters));
  return static_cast<int>(std::set(node_masters.begin(), node_masters.end()).size());
}

int JobSpec::master_rank(int shard) const {
  int rank = 0;
  for (int passed = 0; per_node() && (!is_master(rank) || passed++ < shard);) ++rank;
  return per_node() ? rank : shard;
}

optim::Policy JobSpec::policy() const {
  const ParamLayout& params = network.params();
  optim::Policy chosen = optim::choose_policy(options.policy, gradient_streams(),
                                              {.only_sgd = optim::only_sgd(params),
                                               .muon = optim::uses(params, Method::Kind::muon),
                                               .node_sums = per_node(),
                                               .planned_steps = planned_steps(),
                                               .normalised = params.trained_size() < params.size(),
                                               .headroom = optim::sgd_headroom(params)});
  chosen.resumes_round = resumes_round;
  chosen.epochs = options.epochs;
  return chosen;
}

// One deterministic worker leaves the summing to its master, which can save an unfinished sum. Its
// run then has a single process's bits wherever it is stopped.
int64_t JobSpec::batches_per_gradient() const {
  const bool exact = workers() == 1 && options.job.compute.deterministic;
  return exact && !per_node() ? 1 : options.policy.accumulate;
}

dist::SampleOrder JobSpec::order() const {
  return {data.train.size, samples_per_step(), static_cast<uint64_t>(options.seed)};
}

data::LoaderOptions JobSpec::loader_options(bool training, int threads) const {
  data::LoaderOptions result{
      .batch_size = batch_size(),
      .seed = static_cast<uint64_t>(options.seed),
      .training = training,
      .multiview = options.multiview,
      .threads = options.data_threads > 0 ? static_cast<int>(options.data_threads) : threads};
  result.gpu_loading = data::parse_gpu_loading(options.gpu_loading);
  result.balanced = options.balanced_sampling;
  if (options.resident_mb >= 0) result.resident_bytes = options.resident_mb << 20;
  return result;
}

std::optional<Shape> input_of(const TrainOptions& options) {
  if (options.input.empty()) return std::nullopt;
  try {
    return parse_shape(options.input);
  } catch (const InputError& error) {
    throw InputError(std::string("--input: ") + error.what());
  }
}

data::DataSet open_training_data(const TrainOptions& options, const std::string& index) {
  data::DataOptions opening = data_options(options);
  opening.index = index;
  return data::open_data(options.data, opening);
}

int64_t fingerprint(const data::DataSet& data) {
  uint64_t key = data.train.size;
  for (const int32_t label : data.train.labels) key = mix(key, static_cast<uint64_t>(label));
  for (const data::TargetTable& table : data.train.targets) {
    if (table.name == nn::kSampleWeight) continue;
    for (const float value : *table.values)
      key = mix(key, uint64_t{std::bit_cast<uint32_t>(value)});
  }
  return static_cast<int64_t>(key >> 1);
}

JobSpec make_job_spec(TrainOptions options, const NetworkSource& source, data::DataSet data,
                      std::optional<Preprocessing> preprocessing) {
  if (options.masters > 1 && options.masters >= dist::mpi::size()) {
    throw InputError(
        fmt::format("--masters {0}: masters compute no gradients, so start more than {0} ranks",
                    options.masters));
  }
  settle_data(options, data);
  const NetworkSource edited = overridden(source, options.network.overrides);
  if (!preprocessing) preprocessing = first_preprocessing(options, edited, data);
  options.input = to_string(preprocessing->input);
  options.crop = to_string(preprocessing->augmentation.crop);
  options.mirror = preprocessing->augmentation.mirror;
  const Network network = make_network(edited, preprocessing->input, data, options);
  const InputSettings wanted = with_flags(network.input_settings(), options);
  update_preprocessing(*preprocessing, wanted);
  if (wanted.augmentation.mixes()) require_soft_targets(network);
  JobSpec spec{std::move(options), std::move(data), std::move(*preprocessing), network,
               networks_at(network, wanted.train_sizes)};
  if (const int64_t samples = spec.options.global_batch_size; samples > 0) {
    if (!spec.sync()) throw InputError("--global-batch-size needs --mode sync; use --batch-size");
    spec.set_global_batch_size(samples);
  }
  return spec;
}

std::string encode_job_spec(const JobSpec& spec, Precision precision) {
  TrainOptions options = spec.options;
  options.job.compute.precision = to_string(precision);
  ByteWriter out;
  for (const Setting& setting : settings_of(options)) {
    if (is_shared(setting)) out.put_text(setting.text().value_or(""));
  }

  out.put_texts(options.network.overrides.keys);
  out.put_list(spec.node_masters);
  out.put(spec.resumes_round);

  const NetworkSource& source = spec.network.source();
  put_file(out, source.layers);
  out.put(source.params.has_value());
  if (source.params) put_file(out, *source.params);
  out.put_list(load_plugins(options.network.plugins));
  out.put_text(serialize(spec.preprocessing));
  out.put(spec.network.options().classes);
  out.put(spec.data.train.size);
  out.put_text(spec.data.index);
  out.put(fingerprint(spec.data));
  return out.bytes();
}

JobSpec decode_job_spec(const std::string& body, const TrainOptions& own) {
  TrainOptions options = own;
  ByteReader in(body, "the master's job spec");
  for (const Setting& setting : settings_of(options)) {
    const std::string text(is_shared(setting) ? in.get_text() : "");
    if (!text.empty()) setting.parse(text);
  }

  options.network.overrides.keys = in.get_texts();
  const std::vector<int> node_masters = in.get_list<int>();
  const bool resumes_round = in.get<bool>();
  const auto placed = [&](JobSpec spec) {
    spec.node_masters = node_masters;
    spec.resumes_round = resumes_round;
    return spec;
  };

  if (!own.data.empty()) options.data = own.data;  // each node may have a copy of its own
  NetworkSource source{.layers = get_file(in)};
  if (in.get<bool>()) source.params = get_file(in);
  check_same_files(own.network, source, in.get_list<uint64_t>());

  const Preprocessing preprocessing = deserialize_preprocessing(std::string(in.get_text()));
  const int classes = in.get<int>();
  const auto samples = in.get<uint32_t>();
  const int rank = dist::mpi::rank();
  if (node_masters.empty() ? rank < options.masters : node_masters[rank] == rank) {
    return placed(make_job_spec(
        options, source, {.train = {.size = samples}, .classes = std::vector<std::string>(classes)},
        preprocessing));
  }
  const std::string index(in.get_text());
  data::DataSet data = options.data.empty()
                           ? data::random_data(preprocessing.input, classes, samples)
                           : open_training_data(options, index);
  if (fingerprint(data) != in.get<int64_t>()) {
    throw InputError(options.data + " differs from the master's; give every rank the same data");
  }
  return placed(make_job_spec(std::move(options), source, std::move(data), preprocessing));
}

}  // namespace fastnet::training
