#pragma once

// The images in and below a folder. A folder is listed when it is first asked about, and once.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fastnet::data {

// By its extension, or else by its first bytes. An image may yet prove damaged.
bool is_image_file(const std::string& path);

// The files that are not taken for images, for the log.
class LeftOut {
 public:
  void add(const std::string& path);
  void report(std::vector<std::string>& notes, std::vector<std::string>& warnings) const;

 private:
  struct Kind {
    int64_t count = 0;
    std::string example;
  };
  std::map<std::string, Kind> kinds_;  // by extension
};

class ImageTree {
 public:
  static constexpr int kMaxDepth = 16;

  explicit ImageTree(std::string path, std::string name = "", int depth = 0)
      : path_(std::move(path)), name_(std::move(name)), depth_(depth) {}

  const std::string& path() const { return path_; }
  const std::string& name() const { return name_; }

  std::vector<const ImageTree*> folders() const;        // all, in bytewise order
  std::vector<const ImageTree*> image_folders() const;  // those that have an image at any depth
  size_t loose_images() const;
  bool has_images() const;
  size_t count() const;  // at any depth

  // Calls `take` with each image's path below this folder, in bytewise order of each step.
  void for_each_image(const std::function<void(const std::string&)>& take,
                      LeftOut* left_out = nullptr, const std::string& prefix = "") const;

 private:
  struct Entry {
    std::string name;
    bool is_image = false;
    std::unique_ptr<ImageTree> folder;
  };

  const std::vector<Entry>& entries() const;

  std::string path_;
  std::string name_;
  int depth_;
  mutable std::optional<std::vector<Entry>> entries_;
};

}  // namespace fastnet::data
