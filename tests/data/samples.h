#pragma once

// A small data set, written in each format, and ways to look at what is read back.

#include <string>
#include <vector>

#include "fastnet/data/data_loader.h"
#include "tests/support/temp_dir.h"

namespace fastnet::test {

struct Pictures {
  Shape shape;
  std::vector<std::string> images;  // channel last
  std::vector<int32_t> labels;

  bool operator==(const Pictures&) const = default;
};

struct PictureSet {
  Pictures train;
  Pictures test;
};

// Noise in three classes, sorted by class as folders are.
PictureSet tiny_set(Shape shape = {3, 4, 4}, int train = 12, int test = 6);
Pictures pictures_of(const data::Split& split);
// "cat dog: 6 + 2": its classes, and the sizes of its splits.
std::string reading_of(const data::DataSet& data);
// What the log says of it, with the warnings.
std::string log_of(const data::DataSet& data);

std::string fixture(const std::string& name);  // its bytes
std::string planar(const std::string& image, Shape shape);
template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}
std::string gzip(const std::string& bytes);
std::string idx_file(const std::vector<uint32_t>& dims, const std::string& values);
std::string npy_file(const std::string& type, const std::string& shape, const std::string& values);
// A zip archive of named files. Each says that it has `claimed_bytes`, if that is not 0.
std::string zip_file(const std::vector<std::pair<std::string, std::string>>& files,
                     uint64_t claimed_bytes = 0);
// 2 or 4 channels end in alpha. An image of twice the bytes has 16 bits.
std::string png_file(const std::string& image, Shape shape);
std::string dot_file(int grey);  // a PNG file of one pixel
std::string jpeg_file(const std::string& image, Shape shape);

// Pieces of a pickle, as Python 2 writes them at protocol 2.
std::string pickled_text(const std::string& text);
std::string pickled_number(int32_t number);
std::string pickled_list(const std::vector<std::string>& items);
std::string pickled_array(const std::string& type, int rows, int columns, const std::string& bytes);
std::string pickled_dictionary(const std::vector<std::pair<std::string, std::string>>& items);

// Classes are named "a", "b" and "c" wherever the format has names.
void write_idx(const TempDir& dir, const PictureSet& set);
void write_npy(const TempDir& dir, const PictureSet& set, bool channel_first);
void write_binary_cifar(const TempDir& dir, const PictureSet& set, bool hundred);
void write_pickled_cifar(const TempDir& dir, const PictureSet& set, bool hundred);
void write_cuda_convnet(const TempDir& dir, const PictureSet& set, const std::vector<float>& mean);
void write_class_folders(const TempDir& dir, const PictureSet& set);

// Each sample's pixels as a network would get them, before normalization.
Pictures network_view(const Batch& batch, Shape input, Device& device);

}  // namespace fastnet::test
