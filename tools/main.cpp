#include "fastnet/cluster/main.h"

#include "tools/flags.h"

int main(int argc, char** argv) {
  return fastnet::run_main([=] { fastnet::tools::run_command_line(argc, argv); });
}
