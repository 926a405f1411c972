// The only file that includes the ONNX library.

#define ONNX_ML 1
#define ONNX_NAMESPACE onnx
#include <onnx/onnx_pb.h>

#include <climits>

#include "fastnet/core/error.h"
#include "fastnet/onnx/net.h"

namespace fastnet::onnx {
namespace {

namespace proto = ::onnx;

constexpr int kIrVersion = 7;  // the one that came with our opset

void write(const Net::Port& port, proto::ValueInfoProto& out) {
  out.set_name(port.name);
  auto& type = *out.mutable_type()->mutable_tensor_type();
  type.set_elem_type(proto::TensorProto::FLOAT);
  type.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const int64_t dim : port.dims) type.mutable_shape()->add_dim()->set_dim_value(dim);
}

void write(const Net::Constant& constant, proto::TensorProto& out) {
  out.set_name(constant.name);
  out.mutable_dims()->Add(constant.dims.begin(), constant.dims.end());
  const bool whole = std::holds_alternative<Ints>(constant.values);
  out.set_data_type(whole ? proto::TensorProto::INT64 : proto::TensorProto::FLOAT);
  std::visit(
      [&](const auto& values) {
        out.set_raw_data(values.data(), values.size() * sizeof(values[0]));
      },
      constant.values);
}

void write(const Net::Node& node, proto::NodeProto& out) {
  out.set_name(node.output);
  out.set_op_type(node.type);
  for (const Name& input : node.inputs) out.add_input(input);
  out.add_output(node.output);
  for (const auto& [name, value] : node.attributes) {
    proto::AttributeProto& attribute = *out.add_attribute();
    attribute.set_name(name);
    if (const auto* ints = std::get_if<Ints>(&value)) {
      attribute.set_type(proto::AttributeProto::INTS);
      attribute.mutable_ints()->Add(ints->begin(), ints->end());
    } else if (const auto* real = std::get_if<float>(&value)) {
      attribute.set_type(proto::AttributeProto::FLOAT);
      attribute.set_f(*real);
    } else {
      attribute.set_type(proto::AttributeProto::INT);
      attribute.set_i(std::get<int64_t>(value));
    }
  }
}

}  // namespace

std::string serialize(const Net& net) {
  proto::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("fastnet");
  model.add_opset_import()->set_version(kOpset);
  for (const auto& [key, value] : net.metadata) {
    auto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  proto::GraphProto& graph = *model.mutable_graph();
  graph.set_name("network");
  write(net.input, *graph.add_input());
  write(net.output, *graph.add_output());
  for (const Net::Constant& constant : net.constants) write(constant, *graph.add_initializer());
  for (const Net::Node& node : net.nodes) write(node, *graph.add_node());
  if (model.ByteSizeLong() > INT_MAX) {
    throw InputError("the network is past the limit of 2 GiB for one ONNX file");
  }
  return model.SerializeAsString();
}

}  // namespace fastnet::onnx
