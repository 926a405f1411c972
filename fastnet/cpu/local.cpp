// A convolution as one matrix product for each output position and group, over the batch's
// patches there. Each position may have its own weights.

#include <algorithm>

#include "fastnet/cpu/gemm.h"
#include "fastnet/cpu/kernels.h"
#include "fastnet/cpu/threads.h"

namespace fastnet::cpu {
namespace {

class PatchProduct {
 public:
  PatchProduct(const Product& product, Context& context)
      : conv_(product.conv),
        batch_(context.program[product.x].rows),
        in_(context.shape(product.x)),
        out_(context.shape(product.y)),
        patch_{in_.channels / conv_.groups, conv_.window.size.height, conv_.window.size.width},
        filters_(out_.channels / conv_.groups),
        x_(context.floats(product.x)),
        w_(context.floats(product.w)),
        y_(context.floats(product.y)),
        patches_(WorkspacePlan(context).take(batch_ * patch_.size(), thread_count())) {}

  void forward() const {
    parallel_for(place_count(), [this](Share places) {
      float* patches = patches_.data(places.part);
      for (int64_t place = places.begin; place < places.end; ++place) {
        copy_patches(place, patches);
        gemm(batch_, filters_, patch_.size(), {patches, patch_.size()},
             {weights(place), patch_.size(), true}, y_ + place * filters_, out_.size());
      }
    });
  }

  // Patches overlap, so here the threads divide the batch.
  void input_grad() const {
    parallel_for(batch_, [this](Share rows) {
      if (rows.begin == rows.end) return;
      float* patches = patches_.data(rows.part);
      std::fill(x_ + rows.begin * in_.size(), x_ + rows.end * in_.size(), 0.0F);
      for (int64_t place = 0; place < place_count(); ++place) {
        gemm(rows.end - rows.begin, patch_.size(), filters_,
             {y_ + rows.begin * out_.size() + place * filters_, out_.size()},
             {weights(place), patch_.size()}, patches, patch_.size());
        for_each_pixel(place, rows, patches, [this](float* pixel, const float* copy) {
          for (int c = 0; c < patch_.channels; ++c) pixel[c] += copy[c];
        });
      }
    });
  }

  void weight_grad() const {
    const auto add_up = [this](Share places) {
      float* patches = patches_.data(places.part);
      for (int64_t place = places.begin; place < places.end; ++place) {
        copy_patches(place, patches);
        const bool first_use = conv_.local || place < conv_.groups;
        gemm(filters_, patch_.size(), batch_, {y_ + place * filters_, out_.size(), true},
             {patches, patch_.size()}, weights(place), patch_.size(), first_use ? 0 : 1);
      }
    };
    conv_.local ? parallel_for(place_count(), add_up) : add_up({0, 0, place_count()});
  }

 private:
  // A place is one group at one output position.
  int64_t place_count() const { return out_.positions() * conv_.groups; }

  float* weights(int64_t place) const {
    return w_ + (conv_.local ? place : place % conv_.groups) * filters_ * patch_.size();
  }

  // Calls visit(in x, in patches) for each pixel of the rows' patches that lies inside the image.
  template <class Visit>
  void for_each_pixel(int64_t place, Share rows, float* patches, Visit visit) const {
    const auto& [size, stride, padding, dilation] = conv_.window;
    const auto position = static_cast<int>(place / conv_.groups);
    const int channel = static_cast<int>(place % conv_.groups) * patch_.channels;
    for (int u = 0; u < size.height; ++u) {
      const int row = position / out_.width * stride.height - padding.height + u * dilation.height;
      for (int v = 0; v < size.width; ++v) {
        const int column =
            position % out_.width * stride.width - padding.width + v * dilation.width;
        if (row < 0 || row >= in_.height || column < 0 || column >= in_.width) continue;
        for (int64_t n = rows.begin; n < rows.end; ++n) {
          visit(x_ + n * in_.size() + in_.index(channel, row, column),
                patches + (n - rows.begin) * patch_.size() + patch_.index(0, u, v));
        }
      }
    }
  }

  void copy_patches(int64_t place, float* patches) const {
    std::fill_n(patches, batch_ * patch_.size(), 0.0F);
    for_each_pixel(place, {0, 0, batch_}, patches, [this](const float* pixel, float* copy) {
      std::copy_n(pixel, patch_.channels, copy);
    });
  }

  op::Conv conv_;
  int64_t batch_;
  Shape in_;
  Shape out_;
  Shape patch_;
  int64_t filters_;  // in a group
  float* x_;
  float* w_;
  float* y_;
  WorkspacePlan::Array patches_;
};

}  // namespace

Job make_local_job(const Product& product, Context& context) {
  const PatchProduct patches(product, context);
  switch (product.pass) {
    case Product::Pass::forward: return [patches] { patches.forward(); };
    case Product::Pass::input_grad: return [patches] { patches.input_grad(); };
    default: return [patches] { patches.weight_grad(); };
  }
}

}  // namespace fastnet::cpu
