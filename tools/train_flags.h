#pragma once

#include "fastnet/config/train_options.h"
#include "fastnet/launch/launch.h"
#include "tools/flags.h"

namespace fastnet::tools {

// The flags that `train` and `bench` share: all but NET.cfg and the run directory.
void declare_training(Flags& flags, TrainOptions& options);
void declare_setting(Flags& flags, const Setting& setting);  // one of them
// After parsing: fills in TrainOptions::omitted.
void note_omitted(const Flags& flags, TrainOptions& options);

// The ranks that these options call for. A run that resumes keeps its mode unless told otherwise.
launch::JobShape shape_of(TrainOptions options);

}  // namespace fastnet::tools
