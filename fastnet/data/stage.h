#pragma once

// Room on the device for one streamed batch, and a way to fill it.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fastnet/data/data_loader.h"
#include "fastnet/data/views.h"

namespace fastnet::data {

// One sample on its way to the device.
struct Row {
  size_t image = 0;  // in the split
  View view;
  Sample sample;       // its `image` is the row's place in the batch
  std::string damage;  // empty if the image is sound
};

// A batch is begin(), load() for each row on any threads, and finish(). Each buffer is written
// only once its last reader has finished.
class Stage {
 public:
  virtual ~Stage() = default;

  virtual void begin() = 0;
  virtual void load(Row& row, Image& scratch) = 0;
  virtual void finish(std::span<Row> rows, Image& scratch) = 0;
  virtual std::string method() const = 0;

  const uint8_t* pixels() const { return pixels_.as<uint8_t>(); }
  Shape stored() const { return stored_; }
  Event& loaded() { return *loaded_; }      // finish() records it, once the pixels are on their way
  Event& consumed() { return *consumed_; }  // for their last reader to record

 protected:
  Stage(Device& device, int batch_size, Shape stored)
      : stored_(stored),
        pixels_(device.allocate(batch_size * stored.size())),
        loaded_(device.make_event()),
        consumed_(device.make_event()) {}

  size_t offset_of(const Row& row) const { return row.sample.image * stored_.size(); }
  uint8_t* on_device(const Row& row) const { return pixels_.as<uint8_t>() + offset_of(row); }

 private:
  Shape stored_;
  Buffer pixels_;
  std::unique_ptr<Event> loaded_;
  std::unique_ptr<Event> consumed_;
};

// Chooses the way. The images and `plan` must outlive the stages.
std::vector<std::unique_ptr<Stage>> make_stages(int count, const ImageSource& images,
                                                const Preprocessing& plan, Device& device,
                                                const LoaderOptions& options);

}  // namespace fastnet::data
