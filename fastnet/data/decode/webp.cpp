#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "fastnet/data/decode/codecs.h"

namespace fastnet::data {
namespace {

int orientation_of(const WebPDemuxer* file) {
  WebPChunkIterator chunk;
  if (WebPDemuxGetChunk(file, "EXIF", 1, &chunk) == 0) return 1;
  std::string_view exif(reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size);
  WebPDemuxReleaseChunkIterator(&chunk);
  constexpr std::string_view kJpegPrefix("Exif\0\0", 6);  // which some writers keep
  if (exif.starts_with(kJpegPrefix)) exif.remove_prefix(kJpegPrefix.size());
  return exif_orientation(exif);
}

}  // namespace

// The decoder of animations takes still images too.
int decode_webp(std::string_view bytes, Image& image, const Conversion& conversion) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  Shape shape{4};
  if (WebPGetInfo(data.bytes, data.size, &shape.width, &shape.height) == 0) {
    throw DamagedImage("has a damaged WebP header");
  }
  check_pixel_limit(shape.height, shape.width);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo info{};
  uint8_t* canvas = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      int64_t{info.canvas_width} * info.canvas_height != shape.positions() ||
      WebPAnimDecoderGetNext(decoder.get(), &canvas, &time) == 0) {
    throw DamagedImage("is a WebP file that is damaged or cut off");
  }
  image.resize(shape);
  std::copy_n(canvas, shape.size(), image.pixels.begin());
  remove_alpha(image, conversion);
  return orientation_of(WebPAnimDecoderGetDemuxer(decoder.get()));
}

}  // namespace fastnet::data
