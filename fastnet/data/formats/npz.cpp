#include "fastnet/data/formats/npz.h"

#include <fmt/core.h>
#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <memory>

#include "fastnet/core/error.h"
#include "fastnet/core/file.h"

namespace fastnet::data {
namespace {

using Archive = std::unique_ptr<void, int (*)(unzFile)>;

void check_npz_size(uint64_t bytes, const std::string& what) {
  if (bytes <= kMaxNpzBytes) return;
  throw InputError(what +
                   " is past the limit of 2 GiB; unzip the file into a folder, since .npy files "
                   "are mapped and have no limit");
}

Archive open_archive(const std::string& path) {
  check_npz_size(File(path, File::Mode::read).size(), path + ":");
  Archive archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) {
    throw InputError(path +
                     ": cannot be read as a zip archive, which numpy.savez writes; is it cut off?");
  }
  return archive;
}

}  // namespace

std::vector<std::string> list_npz(const std::string& path) {
  const Archive archive = open_archive(path);
  std::vector<std::string> names;
  for (int status = unzGoToFirstFile(archive.get()); status == UNZ_OK;
       status = unzGoToNextFile(archive.get())) {
    if (names.size() == kMaxNpzArrays) {
      throw InputError(
          fmt::format("{}: has more than the limit of {} arrays", path, kMaxNpzArrays));
    }
    std::array<char, 256> name{};
    unzGetCurrentFileInfo64(archive.get(), nullptr, name.data(), name.size() - 1, nullptr, 0,
                            nullptr, 0);
    names.emplace_back(name.data());
  }
  return names;
}

std::string read_npz(const std::string& path, const std::string& name) {
  const Archive archive = open_archive(path);
  const auto require = [&](bool sound) {
    if (!sound)
      throw InputError(fmt::format("{}: its {} is damaged; fetch the file again", path, name));
  };
  unz_file_info64 info{};
  require(unzLocateFile(archive.get(), name.c_str(), /*iCaseSensitivity=*/1) == UNZ_OK &&
          unzGetCurrentFileInfo64(archive.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) ==
              UNZ_OK);
  check_npz_size(info.uncompressed_size, fmt::format("{}: its {}", path, name));
  require(unzOpenCurrentFile(archive.get()) == UNZ_OK);
  // Memory is taken as the bytes arrive, since the size may be wrong.
  constexpr uint64_t kPieceBytes = uint64_t{16} << 20;
  std::string bytes;
  while (bytes.size() < info.uncompressed_size) {
    const auto piece =
        static_cast<int>(std::min<uint64_t>(kPieceBytes, info.uncompressed_size - bytes.size()));
    bytes.resize(bytes.size() + piece);
    require(unzReadCurrentFile(archive.get(), &bytes[bytes.size() - piece], piece) == piece);
  }
  require(unzCloseCurrentFile(archive.get()) == UNZ_OK);  // compares the checksum
  return bytes;
}

}  // namespace fastnet::data
