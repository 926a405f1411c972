# Where the headers and names of release 0.1 are now. README.md explains the entries.

released(cpu/context.h graph/fusion.h)
released(cuda/all_reduce.h cuda/runtime/nccl.h)
released(cuda/batch_norm.cuh cuda/kernels/batch_norm.cuh cuda/columns.cuh cuda/launch.h)
released(cuda/buckets.h cuda/compiler/buckets.h cuda/lowering.h)
released(cuda/channel_norm.cuh cuda/kernels/lrn.cuh cuda/sweep.cuh
  TEMPLATES ChannelNorm=ChannelLrn ChannelNormGrad=ChannelLrnGrad)
released(cuda/columns.cuh cuda/kernels/column_reduction.cuh cuda/elements.cuh
  TEMPLATES columns_kernel=column_reduction_kernel finish_columns_kernel=finish_reduction_kernel
    total_columns=reduce_columns)
released(cuda/cudnn_conv.h cuda/kernels/cudnn_conv.h cuda/product.h cuda/tuner.h)
released(cuda/cudnn_descriptor.h cuda/kernels/cudnn_descriptor.h cuda/libraries.h)
released(cuda/dense.h cuda/kernels/gemm.h cuda/product.h)
released(cuda/device.h cuda/runtime/device.h cuda/runtime.h)
released(cuda/elements.cuh cuda/kernels/elements.cuh cuda/runtime.h cuda/sizes.h)
released(cuda/executor.h cuda/compiler/executor.h cuda/device.h)
released(cuda/fill.h cuda/kernels/fill.h cuda/launch.h)
released(cuda/fold.cuh cuda/kernels/im2col.cuh cuda/elements.cuh cuda/fold.h
  IN cuda TYPES FoldMap=Im2colMap
  TEMPLATES fold_kernel=im2col_kernel launch_fold=launch_im2col)
released(cuda/fold.h cuda/kernels/im2col.h cuda/lowering.h
  IN cuda TYPES Fold=Im2col
  VALUES choose_fold=choose_im2col whole_fold=full_im2col folded_input=im2col_input
    folded_weights=im2col_weights unfold_input_grad=col2im_dgrad unfold_weight_grad=col2im_wgrad)
released(cuda/fusion_rules.h cuda/compiler/fusion_rules.h graph/fusion.h
  IN cuda VALUES tail_position=epilogue_position has_fast_norm=has_fast_lrn norm_of=lrn_of)
released(cuda/launch.h cuda/compiler/launch.h)
released(cuda/libraries.h cuda/runtime/libraries.h cuda/runtime.h)
released(cuda/lowering.h cuda/compiler/lowering.h cuda/device.h cuda/launch.h graph/fusion.h
  IN cuda VALUES lower_cost=lower_loss lower_norm=lower_lrn lower_norm_general=lower_lrn_general)
released(cuda/pixels.cuh cuda/kernels/pixels.cuh cuda/elements.cuh)
released(cuda/placement.h cuda/compiler/buffers.h cuda/lowering.h)
released(cuda/pool.cuh cuda/kernels/pool.cuh cuda/pixels.cuh)
released(cuda/product.h cuda/kernels/gemm_operands.h cuda/lowering.h
  IN cuda TYPES Product=GemmOperands)
released(cuda/resample.h cuda/io/resample.h)
released(cuda/run_time_library.h cuda/runtime/dynamic_library.h
  IN cuda TYPES RunTimeLibrary=DynamicLibrary)
released(cuda/runtime.h cuda/runtime/handles.h)
released(cuda/schedule.h cuda/compiler/streams.h cuda/lowering.h)
released(cuda/sizes.h cuda/kernels/sizes.h
  IN cuda VALUES kSweepBlocksPerSm=kElementwiseBlocksPerSm)
released(cuda/softmax.cuh cuda/kernels/softmax.cuh cuda/elements.cuh)
released(cuda/sweep.cuh cuda/kernels/elementwise.cuh cuda/elements.cuh cuda/tail.h
  TEMPLATES WithTail=WithEpilogue sweep_kernel=elementwise_kernel)
released(cuda/tail.h cuda/kernels/epilogue.h cuda/lowering.h
  IN cuda TYPES Tail=ElementwiseEpilogue SweepRun=ElementwiseRun
  VALUES plain_tail=plain_epilogue make_tail=make_epilogue)
released(cuda/tuner.h cuda/compiler/autotune.h cuda/lowering.h)
released(cuda/update.h cuda/kernels/update.h)
released(data/feeder.h data/data_loader.h
  IN data TYPES Feeder=DataLoader FeederOptions=LoaderOptions
  VALUES make_feeder=make_data_loader)
released(data/feeders.h data/loaders.h data/feeder.h
  IN data VALUES make_resident_feeder=make_resident_loader
    make_streaming_feeder=make_streaming_loader)
released(data/stage.h data/feeder.h)
released(data/views.h data/feeder.h)
released(dist/server.h
  IN dist TYPES Deal=Assignment)
released(graph/backward.h graph/passes/autodiff.h)
released(graph/fusion.h graph/passes/fusion.h)
released(graph/memory_plan.h graph/passes/memory_plan.h)
released(graph/ops.h
  IN op TYPES ConvInputGrad=ConvDgrad ConvWeightGrad=ConvWgrad DenseInputGrad=DenseDgrad
    DenseWeightGrad=DenseWgrad Norm=Lrn NormGrad=LrnGrad)
released(graph/rewrite.h graph/passes/pool_first.h)
released(net/neuron.h
  TYPES Thinning=nn::Dropout
  VALUES read_thinning=nn::read_dropout)
released(optim/schedule.h optim/lr_schedule.h)
released(train/bench.h commands/bench.h train/loop.h)
released(train/compute.h runtime/backends.h)
released(train/crew.h cluster/coordinator.h train/job.h
  USING cluster::rank_range cluster::has_spare_core)
released(train/detections.h eval/precision_recall.h
  TYPES Detections=evaluation::PrecisionRecall)
released(train/doctor.h commands/doctor.h train/job.h)
released(train/features.h commands/extract_features.h train/options.h)
released(train/forecast.h commands/scaling_model.h
  TYPES Forecast=training::ScalingPrediction ForecastOptions=training::ScalingOptions
  VALUES forecast=training::predict_scaling)
released(train/gradient_check.h commands/gradient_check.h)
released(train/import.h commands/import_weights.h)
released(train/job.h cluster/job.h train/compute.h
  USING cluster::run_job cluster::fail_job
  TYPES Crew=cluster::Coordinator Uplink=cluster::Client)
released(train/keepers.h strategy/ps/remote_shards.h train/crew.h train/plan.h
  TYPES Keepers=training::RemoteShards Order=training::ShardCommand Receipt=training::ShardAck
  VALUES run_keeper=training::run_shard_server)
released(train/log.h core/log.h dist/launcher.h)
released(train/loop.h strategy/strategy.h train/parameters.h train/protocol.h
  USING training::NoWorkers training::follow training::run_worker
  TYPES LoopFacts=training::StrategyStats
  VALUES run_sync_rank=training::run_replica)
released(train/main.h cluster/main.h)
released(train/meter.h train/metrics_logger.h train/loop.h train/scores.h
  TYPES Meter=training::MetricsLogger)
released(train/model.h eval/model.h train/compute.h train/tester.h
  USING evaluation::saved_network evaluation::saved_source evaluation::saved_weights
  TYPES Model=evaluation::LoadedModel)
released(train/network_files.h config/network_files.h train/log.h)
released(train/options.h config/train_options.h train/job.h train/network_files.h)
released(train/parameters.h strategy/parameters.h train/keepers.h train/wiring.h core/upload.h
  USING training::Parameters training::make_optimizer training::receive_parameters)
released(train/placement_log.h cluster/topology.h
  USING cluster::describe_placement cluster::binding_advice cluster::log_placement)
released(train/plan.h config/job_spec.h data/feeder.h train/options.h net/plugin.h
  USING training::input_of training::open_training_data training::fingerprint
  TYPES Plan=training::JobSpec)
released(train/process.h runtime/process.h)
released(train/progress.h
  USING training::Progress)
released(train/protocol.h cluster/messages.h core/bytes.h
  USING cluster::MemoryUse cluster::Failure cluster::encode
  TYPES Trailer=cluster::StepStats)
released(train/replica.h optim/optimizer.h train/stepper.h)
released(train/routing.h strategy/ps/transfer_plan.h
  USING training::Factor training::Factors training::Move training::find_factors
    training::bytes_with_factors
  TYPES Routing=training::TransferPlan
  VALUES make_routing=training::make_transfer_plan)
released(train/saver.h train/checkpointer.h train/parameters.h train/progress.h
  TYPES Saver=training::Checkpointer)
released(train/scores.h eval/metrics.h train/detections.h
  USING evaluation::or_null
  TYPES Scores=evaluation::Metrics)
released(train/session.h train/trainer.h train/meter.h train/saver.h train/start.h train/tester.h
    train/train.h
  TYPES Session=training::Trainer)
released(train/slots.h strategy/ps/shard_server.h train/wiring.h
  TYPES Slots=training::ShardServer)
released(train/start.h train/resume.h train/parameters.h
  USING training::saved_settings training::inherit_settings)
released(train/stepper.h strategy/forward_backward.h train/plan.h train/protocol.h
  TYPES Stepper=training::ForwardBackward)
released(train/tester.h eval/evaluator.h data/feeder.h train/scores.h
  TYPES Tester=evaluation::Evaluator)
released(train/text.h core/format.h)
released(train/train.h train.h train/main.h train/options.h)
released(train/uplink.h cluster/client.h train/job.h)
released(train/wiring.h strategy/ps/connections.h train/crew.h train/plan.h train/routing.h
    strategy/buckets.h
  USING training::Exchange training::connect training::choose_buckets training::bucket_count
  TYPES Wiring=training::Connections)

released_members(dist/channel.h "enum class Kind" [[
  plan = job_spec,
  work = assignment,
  trailer = step_stats,
  receipt = ack,
  dismissal = shutdown,]])
released_members(cluster/coordinator.h "class Coordinator" [[
  using Take = std::function<void(Member&, const std::string& body)>;
  void greet(const dist::RankInfo& own) { rendezvous(own); }
  void cast(int first_worker) { assign_roles(first_worker); }
  void dismiss() { shut_down(); }
  Backend& backend() const { return *backend_; }
  void tell(int rank, dist::Kind kind, std::string body = {}) {
    send_bytes(rank, kind, std::move(body));
  }
  void tell_all(dist::Kind kind, const std::string& body = {}) {
    for (int rank = 1; rank < size(); ++rank) tell(rank, kind, body);
  }
  void gather(std::vector<int> ranks, const Take& take = {}) {
    gather_messages(std::move(ranks), [&](int rank, const dist::Message& message) {
      if (take) take((*this)[rank], message.body);
    });
  }]])
released_members(cluster/client.h "class Client" [[
  using Dismissed = Shutdown;
  int greet(const dist::RankInfo& own) { return rendezvous(own); }
  bool dismissed() const { return shutdown_requested(); }
  void send(dist::Kind kind, std::string body = {}) { channel_.send(kind, std::move(body)); }
  std::string connect() { return open_links().body; }
  void wait_until(const std::function<bool()>& condition, std::same_as<bool> auto transferring) {
    wait_until(condition, [transferring] { return transferring; });
  }]])
released_members(config/job_spec.h "struct JobSpec" [[
  data::LoaderOptions feeder_options(bool training, int threads) const {
    return loader_options(training, threads);
  }]])
released_members(eval/model.h "class LoadedModel" [[
  Evaluator tester(const data::Split& split, int batch_size = 128, bool multiview = false,
                   const std::vector<std::string>& keep = {}) const {
    return evaluator(split, batch_size, multiview, keep);
  }]])
released_members(strategy/parameters.h "class Parameters" [[
  Parameters(const JobSpec& plan, cluster::Coordinator& crew, Precision precision)
      : Parameters(plan, crew, crew.backend(), precision) {}
  RemoteShards& keepers() { return remote_shards(); }]])
released_members(strategy/ps/connections.h "class Exchange" [[
  TransferPlan routing(int master, bool with_factors, int buckets = 1) const {
    return transfer_plan(master, with_factors, buckets);
  }]])
released_members(strategy/ps/remote_shards.h "enum class ShardOp" [[
  deal = assign,]])
released_members(strategy/ps/remote_shards.h "struct ShardCommand" [[
  using Kind = ShardOp;]])
released_members(strategy/ps/remote_shards.h "class RemoteShards" [[
  RemoteShards(cluster::Coordinator& crew, const JobSpec& plan)
      : RemoteShards(crew, plan.masters(), plan.workers()) {}
  void order(const ShardCommand& command) { send(command); }
  const std::vector<ShardAck>& latest_receipts() const { return latest_acks(); }]])
released_members(strategy/ps/shard_server.h "class ShardServer" [[
  ShardServer(const JobSpec& plan, const Exchange& exchange, int buckets, Backend& backend,
              CompileOptions compile, dist::Links& links, optim::Optimizer& optimizer)
      : ShardServer(plan.workers(), exchange, buckets, backend, compile, links, optimizer) {}
  void deal(int worker, int64_t step) { assign(worker, step); }]])
released_members(train/metrics_logger.h "class MetricsLogger" [[
  MetricsLogger(const JobSpec& plan, Device& device, int64_t first_step, int64_t last_step)
      : MetricsLogger(plan.network,
                      {plan.steps_per_epoch(), plan.planned_steps(), first_step, last_step},
                      device) {}]])
released_members(train/trainer.h "class Trainer" [[
  Trainer(cluster::Coordinator& crew, Start start, checkpoint::RunDirectory& directory)
      : Trainer(crew, crew.backend(), std::move(start), directory) {}]])

released_field(net/built_network.h dropout thinning)
released_field(optim/optimizer.h average_norm usual_norm)
