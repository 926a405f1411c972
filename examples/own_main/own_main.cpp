// A program of your own that trains through the library, alone or under mpirun:
//
//   own_main NET.cfg DATA RUN
//
// Its CMakeLists.txt compiles the swish layer into it, so the network needs no plug-in.

#include <fastnet/core/error.h>
#include <fastnet/train.h>

#include <iostream>

int main(int argc, char** argv) {
  return fastnet::run_main([&] {
    if (argc != 4) throw fastnet::InputError("usage: own_main NET.cfg DATA RUN");
    fastnet::TrainOptions options;
    options.network.path = argv[1];
    options.data = argv[2];
    options.checkpoint_dir = argv[3];
    options.epochs = 1;
    options.batch_size = 64;

    // Every rank trains, and rank 0 alone learns how it went.
    if (const auto outcome = fastnet::train(options)) {
      std::cout << outcome->status << " after " << outcome->samples << " samples, with accuracy "
                << outcome->test_accuracy.value_or(0) << "\n";
    }
  });
}
