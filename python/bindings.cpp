// fastnet._core: the C++ API as Python sees it. The package's own modules make it pleasant.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "fastnet/checkpoint/checkpoint.h"
#include "fastnet/checkpoint/safetensors.h"
#include "fastnet/commands/import_weights.h"
#include "fastnet/core/file.h"
#include "fastnet/core/format.h"
#include "fastnet/dist/mpi.h"
#include "fastnet/model.h"
#include "python/training.h"

namespace fastnet::python {
namespace {

namespace nb = nanobind;
using inference::Model;

using Floats = nb::ndarray<nb::numpy, float>;
using FloatsIn = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Pixels = nb::ndarray<const uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using Images = std::variant<std::vector<std::string>, std::vector<Pixels>>;

Floats to_array(std::vector<float> values, const std::vector<size_t>& shape) {
  auto* held = new std::vector<float>(std::move(values));
  const nb::capsule owner(held, [](void* p) noexcept { delete static_cast<decltype(held)>(p); });
  return {held->data(), shape.size(), shape.data(), owner};
}

// Calls `compute` with files or views, without the interpreter's lock.
Floats on_images(const Images& images, const auto& compute) {
  Model::Rows rows;
  {
    const nb::gil_scoped_release unlocked;
    if (const auto* files = std::get_if<0>(&images)) {
      rows = compute(*files);
    } else {
      std::vector<data::ImageView> views;
      for (const Pixels& image : std::get<1>(images)) {
        const auto side = [&image](size_t axis) { return static_cast<int64_t>(image.shape(axis)); };
        views.push_back({image.data(), data::checked_shape(side(2), side(0), side(1), "an image")});
      }
      rows = compute(std::span<const data::ImageView>(views));
    }
  }
  std::vector<float> values;
  for (const std::vector<float>& row : rows) values.insert(values.end(), row.begin(), row.end());
  return to_array(std::move(values), {rows.size(), rows.empty() ? 0 : rows[0].size()});
}

nb::dict read_weights(const std::string& checkpoint) {
  checkpoint::Loaded loaded = checkpoint::load(checkpoint);
  nb::dict weights;
  for (auto& [name, dims, values] : loaded.checkpoint.weights) {
    weights[name.c_str()] = to_array(std::move(values), {dims.begin(), dims.end()});
  }
  return weights;
}

// `folder` holds net.cfg, and gets a weights file and the new `run`.
void import_network(const std::string& folder, const std::map<std::string, FloatsIn>& weights,
                    const std::string& input, const std::vector<std::string>& classes) {
  const std::string path = folder + "/weights.safetensors";
  checkpoint::Tensors tensors;
  for (const auto& [name, array] : weights) {
    tensors.push_back({name,
                       {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                       {array.data(), array.data() + array.size()}});
  }
  std::vector<const checkpoint::NamedTensor*> pointers;
  for (const checkpoint::NamedTensor& tensor : tensors) pointers.push_back(&tensor);
  File file(path, File::Mode::replace);
  checkpoint::write_safetensors(pointers, [&file](std::string_view bytes) { file.write(bytes); });
  file.commit();

  const Network network(read_network_source(folder + "/net.cfg", ""),
                        {.input = parse_shape(input), .classes = static_cast<int>(classes.size())});
  const ImportReport report = import_weights(network, path, classes, folder + "/run");
  if (!report.missing.empty()) throw InputError(report.missing.front());
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("__init__",
           [](Model* self, const std::string& run, const std::string& device,
              const std::string& precision, const std::vector<std::string>& plugins,
              int batch_size) {
             new (self) Model(run, {device, precision, plugins, batch_size});
           })
      .def_prop_ro("checkpoint", &Model::checkpoint)
      .def_prop_ro("classes", &Model::classes)
      .def_prop_ro("input",
                   [](const Model& model) {
                     const Shape shape = model.input();
                     return std::tuple(shape.channels, shape.height, shape.width);
                   })
      .def("predict",
           [](Model& model, const Images& images) {
             return on_images(images, [&](const auto& each) { return model.predict(each); });
           })
      .def("features", [](Model& model, const Images& images, const std::string& layer) {
        return on_images(images, [&](const auto& each) { return model.features(each, layer); });
      });
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT
  log::start(dist::launcher_seat().launched);
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input_error(module, "InputError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  module.attr("version") = FASTNET_VERSION;
  module.def("train", train_with_flags, nb::call_guard<nb::gil_scoped_release>());
  module.def("leave_mpi", dist::mpi::finish);
  module.def("read_weights", read_weights);
  module.def("import_network", import_network);
  bind_model(module);
}

}  // namespace fastnet::python
