// cuDNN's back-end API, which the real cudnn-frontend drives. Every graph has two engines, and the one that the
// heuristics prefer rounds float32 to TF32.

#include <algorithm>

#include "tests/stand_in/cudnn_descriptor.hpp"
#include "tests/stand_in/stand_in.hpp"
#include "tests/stand_in/streams.hpp"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace stand_in {
namespace {

constexpr int64_t tensor_core_engine = 0;
constexpr int64_t engines = 2;
constexpr int64_t workspace_bytes = 1000;

Descriptor& descriptor_at(cudnnBackendDescriptor_t handle) { return *static_cast<Descriptor*>(handle); }

bool is_wide(cudnnBackendAttributeType_t type) {
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ||
         type == CUDNN_TYPE_DOUBLE;
}

int64_t read_number(cudnnBackendAttributeType_t type, const void* values, int64_t i) {
  if (type == CUDNN_TYPE_BOOLEAN) return static_cast<const uint8_t*>(values)[i];
  if (type == CUDNN_TYPE_FRACTION) {
    const cudnnFraction_t& fraction = static_cast<const cudnnFraction_t*>(values)[i];
    expect(fraction.denominator == 1, "fractions are not modelled");
    return fraction.numerator;
  }
  return is_wide(type) ? static_cast<const int64_t*>(values)[i] : static_cast<const int32_t*>(values)[i];
}

std::shared_ptr<const Descriptor> engine_configuration(const Descriptor& heuristics, int64_t index) {
  Descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
  engine.numbers = {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {index}},
                    {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, {}},
                    {CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, {}}};
  if (index == tensor_core_engine)
    engine.numbers[CUDNN_ATTR_ENGINE_NUMERICAL_NOTE] = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  engine.children[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = heuristics.children.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  Descriptor configuration{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true};
  configuration.numbers = {{CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, {workspace_bytes}},
                           {CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED, {0}}};
  configuration.children = {{CUDNN_ATTR_ENGINECFG_ENGINE, {std::make_shared<Descriptor>(engine)}},
                            {CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, {}}};
  return std::make_shared<Descriptor>(configuration);
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_NOT_SUPPORTED: return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED:
      return "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED";
    case CUDNN_STATUS_EXECUTION_FAILED: return "CUDNN_STATUS_EXECUTION_FAILED";
    default: return "CUDNN_STATUS_BAD_PARAM";
  }
}

void cudnnGetLastErrorString(char* message, size_t /*size*/) { *message = '\0'; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  current_device();
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* handle) {
  *handle = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete static_cast<Descriptor*>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  Descriptor& descriptor = descriptor_at(handle);
  if (descriptor.is_final) return CUDNN_STATUS_BAD_PARAM;
  descriptor.numbers.erase(name);
  descriptor.children.erase(name);
  for (int64_t i = 0; i < count; ++i) {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      descriptor.numbers[name].push_back(read_number(type, values, i));
      continue;
    }
    const Descriptor& child = descriptor_at(static_cast<const cudnnBackendDescriptor_t*>(values)[i]);
    if (!child.is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    descriptor.children[name].push_back(std::make_shared<Descriptor>(child));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  Descriptor& descriptor = descriptor_at(handle);
  if (descriptor.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    auto& results = descriptor.children[CUDNN_ATTR_ENGINEHEUR_RESULTS];
    for (int64_t index = 0; index < engines; ++index) results.push_back(engine_configuration(descriptor, index));
  }
  if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    if (faults.cudnn_declines) return CUDNN_STATUS_NOT_SUPPORTED;
    if (!may_allocate()) return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    descriptor.numbers[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = {workspace_bytes};
    ++counts.cudnn_plans;
  }
  descriptor.is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted, int64_t* count, void* values) {
  const Descriptor& descriptor = descriptor_at(handle);
  if (!descriptor.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  const bool has_children = descriptor.children.contains(name);
  expect(has_children || descriptor.numbers.contains(name), "cuDNN's attribute {} is not modelled",
         fmt::underlying(name));
  const int64_t size =
      has_children ? std::ssize(descriptor.children.at(name)) : std::ssize(descriptor.numbers.at(name));
  if (count != nullptr) *count = size;
  for (int64_t i = 0; values != nullptr && i < std::min(size, wanted); ++i) {
    if (has_children) {
      descriptor_at(static_cast<cudnnBackendDescriptor_t*>(values)[i]) = *descriptor.children.at(name)[i];
    } else if (is_wide(type)) {
      static_cast<int64_t*>(values)[i] = descriptor.numbers.at(name)[i];
    } else {
      static_cast<int32_t*>(values)[i] = static_cast<int32_t>(descriptor.numbers.at(name)[i]);
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  const Descriptor& pack = descriptor_at(variant_pack);
  if (!pack.is_final || !descriptor_at(plan).is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  const auto as_address = [](int64_t number) { return std::bit_cast<void*>(number); };
  std::map<int64_t, void*> addresses;
  // A value is read now, and a tensor when the graph runs.
  const auto values = std::make_shared<std::map<int64_t, float>>();
  for (size_t i = 0; const int64_t id : pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)) {
    void* address = as_address(pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(i++));
    addresses[id] = device_of(address) ? address : &((*values)[id] = *static_cast<const float*>(address));
  }
  const Descriptor& engine =
      descriptor_at(plan).child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).child(CUDNN_ATTR_ENGINECFG_ENGINE);
  const auto work = [engine, addresses, values,
                     workspace = as_address(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE))](Access& access) {
    ++counts.cudnn_runs;
    use_workspace(access, workspace, workspace_bytes, 16);
    run_operations(engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH), addresses,
                   engine.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == tensor_core_engine, access);
  };
  return launch(handle->stream, work) == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}
