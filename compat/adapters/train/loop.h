#pragma once

namespace fastnet {

struct StepResult {
  int rank = 0;
  int64_t step = 0;
  int64_t staleness = 0;
  Trailer trailer;

  bool applied() const { return std::isfinite(trailer.report.squared_norm); }
  operator training::StepResult() const { return {rank, step, staleness, trailer}; }
};

class Loop {
 public:
  virtual ~Loop() = default;

  virtual void advance() = 0;
  virtual void settle() = 0;
  virtual const dist::Server& server() const = 0;
  virtual LoopFacts facts() const = 0;
  virtual const void* test_weights() = 0;
  virtual void refresh_test_weights() {}
  virtual std::vector<TaskProfile> profile() {
    throw InputError("--profile times the ops of one rank; drop mpirun and --mode sync");
  }
};

struct LoopSetup {
  const Plan& plan;
  Crew& crew;
  const CompileOptions& compile;
  Parameters& parameters;
  dist::Ledger ledger;
  int64_t last_step = 0;
  std::function<void(const StepResult&)> report;

  dist::Server make_server() const {
    return {{.workers = plan.gradient_streams(),
             .last_step = last_step,
             .max_staleness = plan.options.max_staleness,
             .lookahead = data::Feeder::kLookahead},
            ledger};
  }
};

namespace compat {

class StrategyLoop : public Loop {
 public:
  StrategyLoop(const LoopSetup& setup, decltype(training::make_strategy)& make)
      : setup_(setup),
        strategy_(make({setup.plan, setup.crew, setup.crew.backend(), setup.compile,
                        setup.parameters, setup.ledger, setup.last_step,
                        [this](const training::StepResult& result) {
                          setup_.report({result.rank, result.step, result.staleness, result.stats});
                        }})),
        server_(setup.make_server()) {
    catch_up();
  }

  void advance() override {
    strategy_->advance();
    catch_up();
  }
  void settle() override { strategy_->synchronize(); }
  const dist::Server& server() const override {
    return strategy_->server() != nullptr ? *strategy_->server() : server_;
  }
  LoopFacts facts() const override { return strategy_->stats(); }
  const void* test_weights() override { return strategy_->test_weights(); }
  void refresh_test_weights() override { strategy_->refresh_test_weights(); }
  std::vector<TaskProfile> profile() override { return strategy_->profile(); }

 private:
  // Data parallelism has no server, so one follows its steps.
  void catch_up() {
    if (strategy_->server() != nullptr) return;
    server_.on_ready(0);
    while (server_.step() < strategy_->step()) server_.on_gradient(0);
  }

  LoopSetup setup_;
  std::unique_ptr<training::Strategy> strategy_;
  dist::Server server_;
};

}  // namespace compat

inline CompileOptions job_compile_options(const Plan& plan, const Crew& crew) {
  return training::job_compile_options(plan.options.job.compute, crew.ranks(), crew.backend());
}
inline std::unique_ptr<Loop> make_loop(const LoopSetup& setup) {
  return std::make_unique<compat::StrategyLoop>(setup, training::make_strategy);
}
inline std::unique_ptr<Loop> make_master_loop(const LoopSetup& setup) {
  return std::make_unique<compat::StrategyLoop>(setup, training::make_master);
}
inline std::unique_ptr<Loop> make_sync_loop(const LoopSetup& setup) {
  return std::make_unique<compat::StrategyLoop>(setup, training::make_data_parallel);
}
inline std::unique_ptr<Loop> make_lone_loop(const LoopSetup& setup) {
  return make_sync_loop(setup);
}

}  // namespace fastnet
