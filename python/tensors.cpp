#include <nanobind/ndarray.h>

#include <algorithm>

#include "python/bindings.hpp"

namespace symgraph::python {
namespace {

using namespace nb::literals;
using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  Code code = is_floating(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::bfloat16) code = Code::Bfloat;
  if (to_string(dtype).starts_with("uint")) code = Code::UInt;
  if (dtype == DType::boolean) code = Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

/// Another library's view of the tensor's memory, which keeps the tensor alive.
template <class Framework>
nb::ndarray<Framework> view_of(const Tensor& tensor, const void* memory) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const Device device = tensor.device();
  return {const_cast<void*>(memory),
          shape.size(),
          shape.data(),
          nb::cast(tensor, nb::rv_policy::copy),
          nullptr,
          dlpack_dtype(tensor.dtype()),
          device == cpu() ? nb::device::cpu::value : nb::device::cuda::value,
          device.index};
}

/// Another library's streams are not ordered with ours, so memory changes hands only when the GPU is idle.
void wait_for(Device device) {
  if (device == cpu()) return;
  const nb::gil_scoped_release others_may_run;
  synchronize(device);
}

template <class Array>
std::pair<TensorType, Device> type_of(const Array& array) {
  const auto* dtype = std::ranges::find(all_dtypes, array.dtype(), dlpack_dtype);
  if (dtype == all_dtypes.end()) throw Error("no tensor can hold this array's dtype");
  const bool is_on_gpu = array.device_type() == nb::device::cuda::value;
  if (!is_on_gpu && array.device_type() != nb::device::cpu::value) throw Error("this array's device is not supported");
  return {{Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), *dtype},
          is_on_gpu ? gpu(array.device_id()) : cpu()};
}

Tensor borrow(const nb::ndarray<nb::c_contig>& array) {
  const auto [type, device] = type_of(array);
  wait_for(device);
  auto drop = [owner = std::make_shared<nb::ndarray<nb::c_contig>>(array)](void*) mutable {
    drop_with_gil(std::move(owner));
  };
  return Tensor::borrow(std::shared_ptr<void>(array.data(), std::move(drop)), type.shape, type.dtype, device);
}

Tensor copy_of(const nb::ndarray<nb::ro, nb::c_contig>& array) {
  const auto [type, device] = type_of(array);
  wait_for(device);
  Tensor copy = Tensor::borrow(array.data(), type.shape, type.dtype, device).clone();
  wait_for(device);
  return copy;
}

nb::ndarray<nb::numpy> numpy_view(const Tensor& tensor, const void* memory) {
  if (tensor.device() != cpu()) throw Error("NumPy cannot see a tensor on " + to_string(tensor.device()));
  return view_of<nb::numpy>(tensor, memory);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (const DType dtype : all_dtypes) dtypes.value(std::string(to_string(dtype)).c_str(), dtype);

  nb::class_<Device>(module, "Device")
      .def_prop_ro("is_gpu", [](Device device) { return device != cpu(); })
      .def_ro("index", &Device::index);
  module.def("cpu", &cpu).def("gpu", &gpu, "index"_a).def("gpu_count", &gpu_count);
  module.def("synchronize", &wait_for, "device"_a);

  nb::class_<Tensor>(module, "Tensor")
      .def_static("full", &Tensor::full, "shape"_a, "value"_a, "dtype"_a, "device"_a)
      .def_static("borrow", &borrow, "array"_a.noconvert())
      .def_static("copy_of", &copy_of, "array"_a)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("size", &Tensor::elements)
      .def_prop_ro("version", &Tensor::version)
      .def_prop_ro("borrowed", &Tensor::borrowed)
      .def_prop_ro("sliced", &Tensor::sliced)
      .def("reshape", &Tensor::reshape, "shape"_a)
      .def("slice", &Tensor::slice, "begin"_a, "end"_a)
      .def("clone", &Tensor::clone)
      .def("to", nb::overload_cast<DType>(&Tensor::to, nb::const_), "dtype"_a)
      .def("to", nb::overload_cast<Device>(&Tensor::to, nb::const_), "device"_a)
      .def("copy_from", &Tensor::copy_from, "source"_a)
      .def("fill", &Tensor::fill, "value"_a)
      .def(
          "reading", [](const Tensor& tensor) { return numpy_view(tensor, tensor.data()); },
          "A NumPy view that must not be written.")
      .def(
          "writing", [](const Tensor& tensor) { return numpy_view(tensor, tensor.mutable_data()); },
          "A NumPy view to write at once.")
      .def(
          "exposed", [](const Tensor& tensor) { return view_of<nb::array_api>(tensor, tensor.expose()); },
          "A DLPack producer, whose consumer may write at any time.", nb::sig("def exposed(self) -> typing.Any"));

  module.def(
      "load_tensors", [](const std::string& path) { return load_tensors(path, {.keep_prefixes = true}); }, "path"_a,
      WithoutGil());
  module.def(
      "tensors_from_bytes",
      [](const nb::bytes& bytes) { return tensors_from_bytes({bytes.c_str(), bytes.size()}, {.keep_prefixes = true}); },
      "data"_a);
  module.def("save_tensors", &save_tensors, "tensors"_a, "path"_a, "format"_a, WithoutGil());
}

}  // namespace symgraph::python
