#include "tools/network_flags.h"

#include "fastnet/net/plugin.h"

namespace fastnet::tools {

void NetworkFlags::declare(Flags& flags) {
  flags.argument("NET.cfg", files_.path, "The network");
  declare_input(flags, input_).required();
  flags.add("--classes", classes_, "The number of classes; 0 means no labels").required();
  declare_network(flags, files_);
  declare_overrides(flags, files_);
}

Network NetworkFlags::load() const {
  for (const std::string& plugin : files_.plugins) load_plugin(plugin);
  NetworkSource source = read_network_source(files_.path, files_.layer_params);
  source.overrides = files_.overrides;
  Network network(source, {input_.value_or(Shape{}), classes_, files_.strict});
  log_remarks(network);
  return network;
}

}  // namespace fastnet::tools
