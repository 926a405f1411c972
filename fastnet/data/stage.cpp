#include "fastnet/data/stage.h"

#include <algorithm>
#include <mutex>

#include "fastnet/core/device_readers.h"
#include "fastnet/data/decode/decode.h"

namespace fastnet::data {
namespace {

// Threads render each view into pinned memory, and a side queue copies it.
class HostStage : public Stage {
 public:
  HostStage(const ImageSource& images, const Preprocessing& plan, Device& device, int batch_size)
      : Stage(device, batch_size, plan.input),
        images_(images),
        plan_(plan),
        queue_(device.make_queue()),
        host_(device.allocate_pinned(batch_size * plan.input.size())) {}

  void begin() override { loaded().synchronize(); }

  void load(Row& row, Image& scratch) override {
    try {
      render_view(images_, row.image, plan_, row.view, scratch,
                  host_.as<uint8_t>() + offset_of(row));
    } catch (const DamagedImage& error) {
      row.damage = error.what();
    }
  }

  void finish(std::span<Row> rows, Image& /*scratch*/) override {
    queue_->wait(consumed());
    copy(rows);
    queue_->record(loaded());
  }

  std::string method() const override { return "streamed through pinned memory"; }

 protected:
  void copy(std::span<const Row> rows) {
    queue_->copy(on_device(rows[0]), host_.data() + offset_of(rows[0]),
                 rows.size() * stored().size());
  }

  const ImageSource& images_;
  const Preprocessing& plan_;
  std::unique_ptr<Queue> queue_;

 private:
  Buffer host_;
};

// A decoder has a dozen streams of its own. Those of several would share the GPU's hardware queues
// with training, and wait behind whole steps. So the stages take turns with one.
struct SharedDecoder {
  std::unique_ptr<JpegDecoder> decoder;
  std::mutex mutex;

  bool decode(std::span<const JpegTask> tasks, Shape shape, Queue& queue) {
    const std::lock_guard lock(mutex);
    const bool decoded = decoder->decode(tasks, shape, queue);
    queue.synchronize();
    return decoded;
  }
};

// The device decodes ordinary JPEG files, and the host all else.
class JpegStage final : public HostStage {
 public:
  JpegStage(const ImageSource& images, const Preprocessing& plan, Device& device, int batch_size,
            std::shared_ptr<SharedDecoder> decoder)
      : HostStage(images, plan, device, batch_size),
        decoder_(std::move(decoder)),
        files_(batch_size),
        shapes_(batch_size) {}

  void load(Row& row, Image& scratch) override {
    std::string& file = files_[row.sample.image];
    std::optional<Shape>& shape = shapes_[row.sample.image];
    try {
      file = images_.encoded(row.image);
      shape = ordinary_jpeg_shape(file);
    } catch (const DamagedImage&) {
      shape.reset();
    }
    if (!shape) HostStage::load(row, scratch);
  }

  void finish(std::span<Row> rows, Image& scratch) override {
    std::vector<JpegTask> tasks;
    consumed().synchronize();  // a stream that waited would hold up a hardware queue
    for (size_t i = 0; i < rows.size(); ++i) {
      if (const std::optional<Shape> shape = shapes_[i]) {
        tasks.push_back(
            {files_[i], *shape, cut_for(*shape, plan_, rows[i].view), on_device(rows[i])});
      } else {
        copy(rows.subspan(i, 1));
      }
    }
    if (!tasks.empty() && !decoder_->decode(tasks, stored(), *queue_)) {
      // It does not say which file it refuses.
      for (size_t i = 0; i < rows.size(); ++i) {
        if (shapes_[i]) HostStage::load(rows[i], scratch);
      }
      copy(rows);
    }
    queue_->record(loaded());
  }

  std::string method() const override { return "streamed, with JPEG files decoded on the GPU"; }

 private:
  std::shared_ptr<SharedDecoder> decoder_;
  std::vector<std::string> files_;
  std::vector<std::optional<Shape>> shapes_;  // set for the rows that the device decodes
};

// Whole frames go from the file to the device, whose first kernel crops them.
class DirectStage final : public Stage {
 public:
  DirectStage(const ImageSource& images, const Preprocessing& plan, Device& device, int batch_size,
              std::shared_ptr<DirectFile> file)
      : Stage(device, batch_size, plan.frame),
        images_(images),
        plan_(plan),
        file_(std::move(file)) {}

  // No queue orders these reads, so the host must wait.
  void begin() override { consumed().synchronize(); }

  void load(Row& row, Image& scratch) override {
    try {
      images_.read(row.image, stored(), scratch);  // verifies it, the first time
    } catch (const DamagedImage& error) {
      row.damage = error.what();
      return;
    }
    file_->read(on_device(row), images_.place(row.image)->offset, stored().size());
    const Cut cut = cut_for(stored(), plan_, row.view);
    row.sample.top = static_cast<uint16_t>(cut.rows.offset);
    row.sample.left = static_cast<uint16_t>(cut.columns.offset);
  }

  void finish(std::span<Row> /*rows*/, Image& /*scratch*/) override {}
  std::string method() const override { return "streamed from the file straight to the GPU"; }

 private:
  const ImageSource& images_;
  const Preprocessing& plan_;
  std::shared_ptr<DirectFile> file_;
};

// Whether every view is a plain crop of bytes that lie in a file.
bool can_read_directly(const ImageSource& images, const Preprocessing& plan) {
  return images.place(0) && images.shape() == plan.frame && plan.padding == 0 &&
         test_margin(plan) == 0 && plan.augmentation.crop != Augmentation::Crop::resized;
}

// Whether it is worth starting the device's decoder.
bool has_ordinary_jpegs(const ImageSource& images) {
  const size_t count = std::min<size_t>(images.size(), 16);
  for (size_t i = 0; i < count; ++i) {
    try {
      if (ordinary_jpeg_shape(images.encoded(i * images.size() / count))) return true;
    } catch (const DamagedImage&) {
      // Training names and counts it.
    }
  }
  return false;
}

}  // namespace

std::vector<std::unique_ptr<Stage>> make_stages(int count, const ImageSource& images,
                                                const Preprocessing& plan, Device& device,
                                                const LoaderOptions& options) {
  auto* readers =
      options.gpu_loading == GpuLoading::off ? nullptr : dynamic_cast<DeviceReaders*>(&device);
  const bool even_if_slow = options.gpu_loading == GpuLoading::on;
  std::shared_ptr<DirectFile> file;
  if (readers != nullptr && can_read_directly(images, plan)) {
    file = readers->open_direct(std::string(images.place(0)->path), even_if_slow);
  }
  const auto jpegs = std::make_shared<SharedDecoder>();
  if (readers != nullptr && !file && plan.input.channels == 3 && has_ordinary_jpegs(images)) {
    jpegs->decoder = readers->make_jpeg_decoder(even_if_slow);
  }

  std::vector<std::unique_ptr<Stage>> stages;
  for (int i = 0; i < count; ++i) {
    if (file) {
      stages.push_back(
          std::make_unique<DirectStage>(images, plan, device, options.batch_size, file));
    } else if (jpegs->decoder) {
      stages.push_back(
          std::make_unique<JpegStage>(images, plan, device, options.batch_size, jpegs));
    } else {
      stages.push_back(std::make_unique<HostStage>(images, plan, device, options.batch_size));
    }
  }
  return stages;
}

}  // namespace fastnet::data
