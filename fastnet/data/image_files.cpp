#include "fastnet/data/image_files.h"

#include <utility>

#include "fastnet/core/escape.h"
#include "fastnet/core/file.h"
#include "fastnet/data/decode/decode.h"

namespace fastnet::data {
namespace {

class FileSource final : public ImageSource {
 public:
  FileSource(std::string prefix, std::string names, const PixelRules& rules)
      : prefix_(std::move(prefix)), names_(std::move(names)), rules_(rules) {
    for (size_t start = 0, end = 0; (end = names_.find('\0', start)) != std::string::npos;
         start = end + 1) {
      starts_.push_back(start);
    }
  }

  size_t size() const override { return starts_.size(); }
  std::optional<Shape> shape() const override { return {}; }
  std::string name(size_t image) const override { return text::escape(path(image)); }
  std::string key(size_t image) const override { return &names_[starts_[image]]; }

  ImageView read(size_t image, Shape enough, Image& scratch) const override {
    decode_image(encoded(image), name(image), enough, scratch, {rules_});
    return scratch.view();
  }

  std::string encoded(size_t image) const override {
    try {
      return read_file(path(image), kMaxImageFileBytes);
    } catch (const UnreadableFile& error) {
      throw UnreadableFile(text::escape(error.what()) + "; make it readable, and try again");
    } catch (const InputError& error) {
      throw DamagedImage(text::escape(error.what()));
    }
  }

 private:
  std::string path(size_t image) const {
    return names_[starts_[image]] == '/' ? key(image) : prefix_ + key(image);
  }

  std::string prefix_;
  std::string names_;
  PixelRules rules_;
  std::vector<size_t> starts_;
};

}  // namespace

std::shared_ptr<const ImageSource> file_source(std::string prefix, std::string names,
                                               const PixelRules& rules) {
  return std::make_shared<FileSource>(std::move(prefix), std::move(names), rules);
}

std::shared_ptr<const ImageSource> file_source(const std::vector<std::string>& paths,
                                               const PixelRules& rules) {
  std::string names;
  for (const std::string& path : paths) names.append(path).push_back('\0');
  return file_source("", std::move(names), rules);
}

}  // namespace fastnet::data
