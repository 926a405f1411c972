#pragma once

// A small network around each type of layer.

#include <map>
#include <string>

#include "tests/support/networks.h"

namespace fastnet::test {

inline const std::string kFilters = "channels=4 filters=3 filterSize=3 initW=0.2 ";
inline const std::string kNorm = "channels=4 scale=0.7 pow=0.6 ";

// For each type, the keys of some sections. One without `inputs` reads "b", which is 4x5x7 like
// "a".
inline const std::multimap<std::string, std::string> kSections{
    {"conv", kFilters + "padding=1 stride=2 neuron=relu"},
    {"conv", kFilters + "inputs=a,b groups=2 sharedBiases=0 weightSource=,x"},
    {"conv", kFilters + "groups=4 filterChannels=2 randSparse=1"},
    {"conv", "channels=auto filters=1 groups=4 filterSize=3 dilation=2 padding=1 initW=he bias=0"},
    {"conv", kFilters + "stride=3 round=down"},
    {"conv", "channels=auto filters=2 filterSize=1x4 stride=2x1 padding=same initW=he"},
    {"convtranspose",
     "filters=3 groups=2 filterSize=3x2 stride=2 padding=1x0 outputPadding=1 initW=he"},
    {"convtranspose", "filters=2 filterSize=3 padding=1 initW=he neuron=relu"},
    {"fc", "inputs=a,b outputs=3 perPixel=1 initW=he"},
    {"pool", "channels=4 pool=avg sizeX=3x2 stride=2 padding=1 countPadding=1"},
    {"adaptivepool", "size=3x9"},
    {"adaptivepool", "size=2x3 pool=max"},
    {"channelpool", ""},
    {"channelpool", "pool=max"},
    {"upsample", "scale=2"},
    {"upsample", "size=7x4"},
    {"upsample", "scale=2x1 mode=bilinear"},
    {"pad", "top=1 left=-2 right=1 value=0.5"},
    {"slice", "axis=width start=1 step=2"},
    {"split", "part=1"},
    {"shuffle", "groups=2"},
    {"flatten", ""},
    {"reshape", "shape=10x7x2"},
    {"batchnorm", "affine=0"},
    {"layernorm", ""},
    {"groupnorm", "groups=2"},
    {"grn", ""},
    {"layerscale", "initScale=0.5 weightName=gamma weightDims=3"},
    {"prelu", ""},
    {"prelu", "shared=1"},
    {"se", "squeeze=3 activation=silu"},
    {"stochasticdepth", "keep=0.7"},
    {"multiply", "inputs=a,b"},
    {"batchnorm", "initScale=0.5 neuron=relu"},
    {"globalpool", ""},
    {"globalpool", "pool=max"},
    {"pool", "channels=4 pool=max sizeX=3 stride=2 padding=1 round=down"},
    {"pool", "channels=4 pool=avg sizeX=2 stride=1 start=1 outputsX=2"},
    {"neuron", "neuron=gelu"},
    {"neuron", "neuron=silu"},
    {"neuron", "neuron=relu6"},
    {"neuron", "neuron=leaky_relu[0.2]"},
    {"neuron", "neuron=elu"},
    {"neuron", "neuron=hardtanh"},
    {"neuron", "neuron=hardsigmoid"},
    {"neuron", "neuron=hardswish"},
    {"neuron", "neuron=mish"},
    {"neuron", "neuron=gelu_tanh"},
    {"cmrnorm", kNorm + "size=2"},
    {"cost.logreg", "inputs=p coeff=1 smoothing=0.1"},
    {"local", kFilters + "stride=2 groups=2 dropout=0.3"},
    {"fc", "inputs=a,b outputs=5 initW=0.1 neuron=tanh[1.7,0.6]"},
    {"pool", "channels=4 pool=max sizeX=3 stride=2"},
    {"pool", "channels=4 pool=maxabs sizeX=2 stride=2"},
    {"pool", "channels=4 pool=avg sizeX=3 stride=2 start=-1"},
    {"pool", "channels=4 pool=avg sum=1 sizeX=2 stride=1"},
    {"neuron", "neuron=relu e=0.25"},
    {"neuron", "neuron=tanh a=2 b=0.5"},
    {"neuron", "neuron=softrelu"},
    {"neuron", "neuron=abs"},
    {"neuron", "neuron=square"},
    {"neuron", "neuron=brelu[0.5]"},
    {"neuron", "neuron=drelu[2]"},
    {"neuron", "neuron=sqrt inputs=a"},
    {"neuron", "neuron=log[0.5] inputs=a"},
    {"rnorm", kNorm + "size=3"},
    {"cnorm", kNorm + "size=2"},
    {"cmrnorm", kNorm + "size=3 minDiv=2"},
    {"cmrnorm", kNorm + "size=3 blocked=1"},
    {"dropout", "keep=0.7"},
    {"dropout2", "keep=0.7"},
    {"softmax", ""},
    {"eltsum", "inputs=a,b coeffs=2,-0.5"},
    {"eltmax", "inputs=a,b"},
    {"concat", "inputs=a,b"},
    {"pass", "inputs=a,f"},
    {"data", "dataIdx=0 start=3 end=50"},
    {"cost", "inputs=f"},
    {"cost.logreg", "inputs=labels,p coeff=2"},
    {"cost.bce_logits", "inputs=f posWeight=2 coeff=1"},
    {"cost.mse", "inputs=labels,f targetMean=0.5,0,-1 targetStd=2 coeff=1"},
    {"cost.huber", "inputs=f delta=0.3 coeff=1"},
    {"cost.sum2", "coeff=0.1"},
    {"cost.crossent", "inputs=hot,p coeff=1"},
    {"cost.bce", "inputs=hot,f posWeight=2 coeff=1"},
    {"cost.dce", "inputs=hot,f coeff=1"},
};

inline constexpr NetworkOptions kOblong{{2, 5, 7}, 3};

// The section, as layer "x", with weights before and after it.
inline Network around(const std::string& type, const std::string& keys) {
  const std::string conv =
      "type=conv inputs=image channels=2 filters=4 filterSize=1 initW=1 initB=0.1 ";
  const std::string cfg =
      kHead + "[hot] type=data dataIdx=2 [a] " + conv +
      "neuron=logistic [f] type=fc outputs=3 initW=0.1 neuron=logistic [p] type=softmax [b] " +
      conv + "[x] type=" + type + " " + keys;
  if (type.starts_with("cost")) return network_of(cfg, kOblong);
  return network_of(cfg + " [y] type=pass inputs=x" + kTail, kOblong);
}

}  // namespace fastnet::test
