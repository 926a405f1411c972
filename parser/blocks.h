#pragma once

// Reusable blocks and repetition. docs/blocks.md has the rules.

#include <string>

#include "parser/sections.h"

namespace fastnet::parser {

// Replaces each use of a block by its layers, so that only plain sections remain.
// If that fails, the mistakes are reported and the file is no longer `readable`.
void expand_blocks(SectionFile& file, Diagnostics& diagnostics);

}  // namespace fastnet::parser
