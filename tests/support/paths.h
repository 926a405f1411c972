#pragma once

// Where tests find programs and files, in a checkout and in an unpacked bundle alike.

#include <string>

namespace fastnet::test {

// The folder of the running test program, which also holds `fastnet`. Plug-ins are in ../lib.
std::string bin_dir();
// Holds configs/, docs/, examples/ and tests/*/fixtures/. $FASTNET_SOURCE_DIR overrides it.
std::string source_dir();

// These two are empty if the folder is missing.
// Other people's .cfg files, with ../expected-shapes.tsv. $FASTNET_CORPUS_DIR overrides it.
std::string corpus_dir();
// Fashion-MNIST's IDX files. $FASTNET_FASHION_DIR overrides it.
std::string fashion_dir();

}  // namespace fastnet::test
