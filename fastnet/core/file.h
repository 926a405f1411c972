#pragma once

// Files, with errors that give the path and the cause.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fastnet/core/error.h"

namespace fastnet {

// A file is there but cannot be read now, as with a stale NFS handle or a lapsed permission. That
// says nothing against its contents.
class UnreadableFile : public InputError {
 public:
  using InputError::InputError;
};

// Owns an open file. A failure to open for reading or to read is an InputError, any other an Error.
class File {
 public:
  enum class Mode {
    read,     // a regular file
    replace,  // creates or empties
    append,   // creates or keeps
  };

  File() = default;
  File(std::string path, Mode mode);
  ~File();
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  uint64_t size() const;

  void read_at(uint64_t offset, void* data, size_t bytes) const;  // all of them, or throws
  void write(const void* data, size_t bytes);
  void write(std::string_view bytes) { write(bytes.data(), bytes.size()); }
  void rewind();  // the next write starts at the first byte
  void commit();  // syncs and closes: some file systems report a full disk only then

 private:
  std::string path_;
  int descriptor_ = -1;
};

// A whole file in read-only memory, which processes share through the page cache.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }
  const std::string& path() const { return file_.path(); }
  // Throws an InputError if the file has been written to since it was mapped. If it shrinks in the
  // middle of a read, the process ends with the same message.
  void check_unchanged() const;

 private:
  File file_;
  int64_t modified_;
  void* data_ = nullptr;
  size_t size_ = 0;
};

// Throws an InputError that names the limit if the file is larger. Tries a few times before it
// throws UnreadableFile.
std::string read_file(const std::string& path, uint64_t max_bytes);
// Writes aside, syncs and renames, so that a kill leaves either the old or the new.
void replace_file(const std::string& path, std::string_view bytes);
void rename_path(const std::string& from, const std::string& to);
void sync_directory(const std::string& path);
std::string parent_directory(const std::string& path);

// These follow symbolic links.
bool is_file(const std::string& path);
bool is_directory(const std::string& path);

struct DirectoryEntry {
  std::string name;
  bool is_directory = false;
};

// Sorted bytewise, without the hidden names that start with a dot.
std::vector<DirectoryEntry> list_directory(const std::string& path);

}  // namespace fastnet
