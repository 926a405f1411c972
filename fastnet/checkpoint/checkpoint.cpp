#include "fastnet/checkpoint/checkpoint.h"

#include "fastnet/checkpoint/manifest.h"
#include "fastnet/checkpoint/step_directory.h"
#include "fastnet/core/file.h"

namespace fastnet::checkpoint {
namespace {

bool is_one_checkpoint(const std::string& path) {
  return is_file(path + "/" + kManifestFile) || is_file(path + "/" + kWeightsFile);
}

}  // namespace

Loaded load(const std::string& path) {
  if (!is_directory(path)) {
    throw InputError(path +
                     ": there is no such folder; name a run directory or a checkpoint in it");
  }
  const std::vector<std::string> names = list_steps(path);
  if (names.empty()) {
    if (is_one_checkpoint(path)) return {read_step(path), path};
    throw InputError(path +
                     ": holds no checkpoint; name the --checkpoint-dir of a run that has "
                     "saved one");
  }
  std::vector<std::string> warnings;
  for (const std::string& name : names) {
    const std::string folder = path + "/" + name;
    try {
      return {read_step(folder), folder, warnings};
    } catch (const NewerFormat&) {
      throw;
    } catch (const UnreadableFile& error) {
      throw UnreadableFile(std::string(error.what()) +
                           "; the checkpoint may well be sound, so make it readable and try again");
    } catch (const InputError& error) {
      warnings.push_back("checkpoint " + name + " is damaged: " + error.what());
    }
  }
  // A run in progress may have pruned them meanwhile, which it does only after saving another.
  if (list_steps(path) != names) return load(path);
  std::string message = path +
                        ": every checkpoint is damaged; restore one from a copy, or train "
                        "into another directory";
  for (const std::string& warning : warnings) message += "\n  " + warning;
  throw InputError(message);
}

}  // namespace fastnet::checkpoint
