#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fastnet/core/targets.h"
#include "fastnet/graph/graph.h"
#include "fastnet/net/input_settings.h"
#include "parser/source.h"

namespace fastnet {

// Reads a .cfg file and, unless its path is empty, the companion file. Throws an InputError.
NetworkSource read_network_source(const std::string& path, const std::string& params_path = "");

struct NetworkOptions {
  Shape input;
  int classes = 0;      // 0 means that the data has no labels
  bool strict = false;  // warnings are errors
  // Unset means what the network's loss is meant for. Beyond multiclass, `classes` counts targets.
  std::optional<nn::Task> task{};
  // Beyond multiclass, a softmax classifier gets the task's loss: see nn::fit_costs_to_task().
  bool squared_loss = false;    // a regression's is then cost.mse, and not cost.huber
  bool sample_weights = false;  // training multiplies each sample's loss by nn::kSampleWeight
  // Globs over layer names, or "backbone": neither their parameters nor their statistics change.
  std::vector<std::string> freeze{};
};

struct LayerFacts {
  enum class Role { data, hidden, cost };

  std::string name;
  std::string type;
  Role role = Role::hidden;
  std::vector<std::string> inputs;
  Shape shape;
  int64_t parameters = 0;         // the trained numbers that it owns
  std::string neuron;             // "relu", or empty
  bool implied = false;           // the file has no section for it
  std::vector<std::string> keys;  // all that it takes, in this file's dialect
  // For a cost: its place in StepReport::scores, and the costs that are reported with it as one.
  int score = -1;
  std::vector<std::string> children;
};

struct BuiltNetwork;

// A .cfg file, checked and made ready to run on images of one size. Copies are cheap.
class Network {
 public:
  // Throws one InputError that lists every mistake in the files.
  Network(const NetworkSource& source, const NetworkOptions& options);

  const NetworkSource& source() const;
  const NetworkOptions& options() const;
  const std::vector<std::string>& warnings() const;  // each starts with its file and line
  const std::vector<std::string>& notes() const;     // worth saying, but no fault even if strict
  const std::vector<LayerFacts>& layers() const;
  const ParamLayout& params() const;
  const InputSettings& input_settings() const;

  // The master's flat buffer. A parameter's values depend only on the seed and its name.
  // Throws an InputError if the file asks for an initialiser that we cannot run.
  std::vector<float> initial_weights(uint64_t seed) const;
  // The parameters with initW=whiten, whose first values should come from the data instead.
  std::vector<ParamInfo> whitening_params() const;

  // In test mode, Program::outputs starts with the class probabilities if there are any.
  // The outputs of the layers named in `keep` follow. Training a net with no cost throws.
  Program program(Mode mode, int batch_size, const Passes& passes = {},
                  const std::vector<std::string>& keep = {}) const;

  // The layer that gives class probabilities, and the cost whose errors are the net's accuracy
  // (an index into StepReport::scores). They are empty and -1 if the net does not classify.
  // A net that predicts through another kind of cost has only the layer, which head() applies to.
  const std::string& probabilities_layer() const;
  int accuracy_cost() const;
  const nn::Head& head() const;
  nn::Task task() const;

  // Why this network cannot carry on from `saved`'s checkpoint, such as
  // `layer "fc1" has outputs=64, but had outputs=32`. Empty if it can: the keys of a layer-params
  // file, comments and spelling may differ.
  std::string difference_from(const Network& saved) const;

  const BuiltNetwork& built() const { return *built_; }  // for this folder's own use

 private:
  std::shared_ptr<const BuiltNetwork> built_;
};

}  // namespace fastnet
