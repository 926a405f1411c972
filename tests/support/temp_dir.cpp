#include "tests/support/temp_dir.h"

#include <cstdlib>
#include <filesystem>
#include <limits>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"

namespace fastnet::test {

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "fastnet-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw Error("cannot create " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, std::string_view bytes) const {
  std::string file = *this / name;
  std::filesystem::create_directories(parent_directory(file));
  File(file, File::Mode::replace).write(bytes);
  return file;
}

std::string TempDir::read(const std::string& name) const {
  return read_file(*this / name, std::numeric_limits<uint64_t>::max());
}

}  // namespace fastnet::test
