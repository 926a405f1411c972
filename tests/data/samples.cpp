#include "tests/data/samples.h"

#include <fmt/core.h>
#include <minizip/zip.h>
#include <png.h>
#include <zlib.h>

#include <jpeglib.h>

#include <cstdlib>

#include "fastnet/core/bytes.h"
#include "fastnet/core/file.h"
#include "fastnet/core/random.h"
#include "fastnet/data/decode/decode.h"
#include "fastnet/data/summary.h"
#include "parser/text.h"
#include "tests/support/paths.h"

namespace fastnet::test {
namespace {

std::string all_images(const Pictures& pictures, bool channel_first) {
  std::string bytes;
  for (const std::string& image : pictures.images)
    bytes += channel_first ? planar(image, pictures.shape) : image;
  return bytes;
}

Pictures half(const Pictures& all, int which) {
  const auto begin = std::ssize(all.labels) * which / 2;
  const auto end = std::ssize(all.labels) * (which + 1) / 2;
  return {all.shape,
          {all.images.begin() + begin, all.images.begin() + end},
          {all.labels.begin() + begin, all.labels.begin() + end}};
}

std::string pickled_labels(const Pictures& pictures) {
  std::vector<std::string> items;
  for (const int32_t label : pictures.labels) items.push_back(pickled_number(label));
  return pickled_list(items);
}

std::string pickled_names() {
  return pickled_list({pickled_text("a"), pickled_text("b"), pickled_text("c")});
}

}  // namespace

PictureSet tiny_set(Shape shape, int train, int test) {
  Random random(1);
  const auto pictures = [&](int count) {
    Pictures made{shape};
    for (int i = 0; i < count; ++i) {
      made.labels.push_back(3 * i / count);
      for (char& pixel : made.images.emplace_back(shape.size(), '\0'))
        pixel = static_cast<char>(random.bits());
    }
    return made;
  };
  return {pictures(train), pictures(test)};
}

Pictures pictures_of(const data::Split& split) {
  Pictures pictures{.labels = split.labels};
  data::Image scratch;
  for (size_t i = 0; i < split.images->size(); ++i) {
    const data::ImageView image = split.images->read(i, data::kFullSize, scratch);
    pictures.shape = image.shape;
    pictures.images.emplace_back(image.pixels, image.pixels + image.shape.size());
  }
  return pictures;
}

std::string reading_of(const data::DataSet& data) {
  return fmt::format("{}: {} + {}", parser::join(data.classes, " "), data.train.size,
                     data.test.size);
}

std::string log_of(const data::DataSet& data) {
  return parser::join(data::describe(data), "\n") + "\n" +
         parser::join(data::all_warnings(data), "\n");
}

std::string fixture(const std::string& name) {
  return read_file(source_dir() + "/tests/data/fixtures/" + name, 1 << 20);
}

std::string planar(const std::string& image, Shape shape) {
  std::string planes;
  for (int c = 0; c < shape.channels; ++c) {
    for (size_t i = c; i < image.size(); i += shape.channels) planes += image[i];
  }
  return planes;
}

std::string gzip(const std::string& bytes) {
  const TempDir dir;
  gzFile file = gzopen((dir / "gz").c_str(), "wb");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  gzclose(file);
  return dir.read("gz");
}

std::string idx_file(const std::vector<uint32_t>& dims, const std::string& values) {
  ByteWriter out;
  out.put(__builtin_bswap32(0x800 + dims.size()));
  for (const uint32_t size : dims) out.put(__builtin_bswap32(size));
  return out.bytes() + values;
}

std::string npy_file(const std::string& type, const std::string& shape, const std::string& values) {
  return fmt::format(
             "\x93NUMPY\1{0}v{0}{1:<117}\n", '\0',
             fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}", type, shape)) +
         values;
}

std::string zip_file(const std::vector<std::pair<std::string, std::string>>& files,
                     uint64_t claimed_bytes) {
  const TempDir dir;
  zipFile zip = zipOpen64((dir / "zip").c_str(), APPEND_STATUS_CREATE);
  for (const auto& [name, bytes] : files) {
    zipOpenNewFileInZip2_64(zip, name.c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr, Z_DEFLATED,
                            Z_BEST_SPEED, /*raw=*/claimed_bytes > 0 ? 1 : 0, /*zip64=*/1);
    zipWriteInFileInZip(zip, bytes.data(), bytes.size());
    zipCloseFileInZipRaw64(zip, claimed_bytes, 0);
  }
  zipClose(zip, nullptr);
  return dir.read("zip");
}

std::string png_file(const std::string& image, Shape shape) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<uint32_t>(shape.width),
                .height = static_cast<uint32_t>(shape.height),
                .format = shape.channels >= 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY};
  if (shape.channels % 2 == 0) png.format |= PNG_FORMAT_FLAG_ALPHA;
  if (std::ssize(image) > shape.size()) png.format |= PNG_FORMAT_FLAG_LINEAR;
  size_t size = 2 * image.size() + 1024;
  std::string bytes(size, '\0');
  png_image_write_to_memory(&png, bytes.data(), &size, 0, image.data(), 0, nullptr);
  return bytes.substr(0, size);
}

std::string dot_file(int grey) { return png_file({static_cast<char>(grey)}, {1, 1, 1}); }

std::string jpeg_file(const std::string& image, Shape shape) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  unsigned char* out = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &out, &size);
  jpeg.image_height = shape.height;
  jpeg.image_width = shape.width;
  jpeg.input_components = shape.channels;
  jpeg.in_color_space = shape.channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
  jpeg_set_defaults(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  std::vector<uint8_t> pixels(image.begin(), image.end());
  for (int y = 0; y < shape.height; ++y) {
    uint8_t* row = &pixels[shape.index(0, y, 0)];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(out, out + size);
  std::free(out);
  return bytes;
}

std::string pickled_text(const std::string& text) {
  return "T" + bytes_of<int32_t>({static_cast<int32_t>(text.size())}) + text;
}

std::string pickled_number(int32_t number) { return "J" + bytes_of<int32_t>({number}); }

std::string pickled_list(const std::vector<std::string>& items) {
  std::string bytes = "](";
  for (const std::string& item : items) bytes += item;
  return bytes + "e";
}

std::string pickled_array(const std::string& type, int rows, int columns,
                          const std::string& bytes) {
  const std::string dtype =
      "cnumpy\ndtype\n" + pickled_text(type) + "\x89\x88\x87R(K\3" + pickled_text("<") + "NNNtb";
  return "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n" + pickled_number(0) +
         "\x85U\1b\x87R(K\1" + pickled_number(rows) + pickled_number(columns) + "\x86" + dtype +
         "\x89" + pickled_text(bytes) + "tb";
}

std::string pickled_dictionary(const std::vector<std::pair<std::string, std::string>>& items) {
  std::string bytes = "}(";
  for (const auto& [key, value] : items) bytes += pickled_text(key) + value;
  return bytes + "u";
}

void write_idx(const TempDir& dir, const PictureSet& set) {
  const auto write = [&](const std::string& split, const Pictures& pictures) {
    const auto count = static_cast<uint32_t>(pictures.labels.size());
    const Shape shape = pictures.shape;
    std::vector<uint32_t> dims{count, static_cast<uint32_t>(shape.height),
                               static_cast<uint32_t>(shape.width)};
    if (shape.channels > 1) dims.push_back(shape.channels);
    dir.write(split + "-images-idx3-ubyte.gz", gzip(idx_file(dims, all_images(pictures, false))));
    dir.write(split + "-labels-idx1-ubyte",
              idx_file({count}, {pictures.labels.begin(), pictures.labels.end()}));
  };
  write("train", set.train);
  write("t10k", set.test);
}

void write_npy(const TempDir& dir, const PictureSet& set, bool channel_first) {
  const auto write = [&](const char* images, const char* labels, const Pictures& pictures) {
    const size_t count = pictures.labels.size();
    const auto [c, h, w] = pictures.shape;
    const std::string dims = channel_first ? fmt::format("({}, {}, {}, {})", count, c, h, w)
                                           : fmt::format("({}, {}, {}, {})", count, h, w, c);
    dir.write(images, npy_file("|u1", dims, all_images(pictures, channel_first)));
    dir.write(labels, npy_file("<i4", fmt::format("({},)", count), bytes_of(pictures.labels)));
  };
  write("train_images.npy", "train_labels.npy", set.train);
  write("X_test.npy", "y_test.npy", set.test);
}

void write_binary_cifar(const TempDir& dir, const PictureSet& set, bool hundred) {
  const auto records = [&](const Pictures& pictures) {
    std::string bytes;
    for (size_t i = 0; i < pictures.labels.size(); ++i) {
      if (hundred) bytes += '\x13';
      bytes += static_cast<char>(pictures.labels[i]) + planar(pictures.images[i], pictures.shape);
    }
    return bytes;
  };
  dir.write(hundred ? "fine_label_names.txt" : "batches.meta.txt", "a\nb\nc\n\n");
  dir.write(hundred ? "test.bin" : "test_batch.bin", records(set.test));
  if (hundred) {
    dir.write("train.bin", records(set.train));
  } else {
    dir.write("data_batch_2.bin", records(half(set.train, 0)));
    dir.write("data_batch_10.bin", records(half(set.train, 1)));
  }
}

void write_pickled_cifar(const TempDir& dir, const PictureSet& set, bool hundred) {
  const auto batch = [&](const Pictures& pictures) {
    const std::string data =
        pickled_array("u1", static_cast<int>(pictures.labels.size()),
                      static_cast<int>(pictures.shape.size()), all_images(pictures, true));
    return pickled_dictionary(
               {{"data", data}, {hundred ? "fine_labels" : "labels", pickled_labels(pictures)}}) +
           ".";
  };
  dir.write(
      hundred ? "meta" : "batches.meta",
      pickled_dictionary({{hundred ? "fine_label_names" : "label_names", pickled_names()}}) + ".");
  dir.write(hundred ? "test" : "test_batch", batch(set.test));
  dir.write(hundred ? "train" : "data_batch_1", batch(set.train));
}

void write_cuda_convnet(const TempDir& dir, const PictureSet& set, const std::vector<float>& mean) {
  const auto size = static_cast<int>(set.train.shape.size());
  const auto batch = [&](const Pictures& pictures) {
    const auto count = static_cast<int>(pictures.labels.size());
    const std::string columns = planar(all_images(pictures, true), {size, count, 1});
    return pickled_dictionary({{"data", pickled_array("u1", size, count, columns)},
                               {"labels", pickled_labels(pictures)}}) +
           ".";
  };
  dir.write("batches.meta",
            pickled_dictionary({{"label_names", pickled_names()},
                                {"data_mean", pickled_array("f4", size, 1, bytes_of(mean))}}) +
                ".");
  dir.write("data_batch_1", batch(half(set.train, 0)));
  dir.write("data_batch_2", batch(half(set.train, 1)));
  dir.write("data_batch_3", batch(set.test));
}

void write_class_folders(const TempDir& dir, const PictureSet& set) {
  const auto write = [&](const char* split, const Pictures& pictures) {
    for (size_t i = 0; i < pictures.labels.size(); ++i) {
      dir.write(fmt::format("{}/{:c}/{:03}.png", split, 'a' + pictures.labels[i], i),
                png_file(pictures.images[i], pictures.shape));
    }
  };
  write("train", set.train);
  write("val", set.test);
}

Pictures network_view(const Batch& batch, Shape input, Device& device) {
  Pictures seen{input};
  std::string stored(batch.stored.size(), '\0');
  for (const Sample& sample : batch.samples) {
    device.main_queue().copy(stored.data(), batch.pixels + sample.image * stored.size(),
                             stored.size());
    device.main_queue().synchronize();
    std::string& image = seen.images.emplace_back();
    for (int y = 0; y < input.height; ++y) {
      for (int x = 0; x < input.width; ++x) {
        const int column = sample.left + (sample.mirror != 0 ? input.width - 1 - x : x);
        image += stored.substr(batch.stored.index(0, sample.top + y, column), input.channels);
      }
    }
    seen.labels.push_back(sample.label);
  }
  return seen;
}

}  // namespace fastnet::test
