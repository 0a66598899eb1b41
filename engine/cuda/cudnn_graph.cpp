#include "symgraph/engine/cuda/cudnn_graph.hpp"

#include <cudnn_frontend.h>
#include <fmt/ranges.h>

#include <sstream>

#include "symgraph/engine/cuda/status.hpp"
#include "symgraph/engine/system/fail.hpp"

namespace symgraph::cuda {
namespace {

namespace fe = cudnn_frontend;
using Kind = CudnnOperation::Kind;
using Tensors = std::vector<std::shared_ptr<fe::graph::Tensor_attributes>>;

constexpr int64_t most_workspace = int64_t{1} << 30;

bool has_epilogue(const CudnnOperation& operation) {
  return operation.kind == Kind::convolution && (operation.reads.size() > 2 || operation.relu);
}

/// cuDNN tells the layout from the strides, also from those of axes of extent 1.
std::vector<int64_t> strides_of(const CudnnOperation& operation, const Shape& shape) {
  std::vector<int64_t> strides(shape.size());
  const AxisOrder order = operation.order(shape.rank());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis)
    strides[*axis] = std::exchange(stride, stride * shape[*axis]);
  return strides;
}

void describe(fe::graph::Tensor_attributes& tensor, const CudnnOperation& operation, const TensorType& type,
              int64_t operand) {
  constexpr std::array types{fe::DataType_t::HALF, fe::DataType_t::BFLOAT16, fe::DataType_t::FLOAT};
  tensor.set_dim(type.shape)
      .set_stride(strides_of(operation, type.shape))
      .set_data_type(types.at(static_cast<size_t>(type.dtype)))
      .set_uid(operand + 1);
}

template <class Attributes>
Attributes convolution(const Window& window) {
  Attributes attributes;
  attributes.set_pre_padding(window.pad_begin)
      .set_post_padding(window.pad_end)
      .set_stride(window.stride)
      .set_dilation(window.dilate);
  return attributes;
}

fe::graph::Resample_attributes pooling(const CudnnOperation& operation) {
  constexpr std::array modes{fe::ResampleMode_t::MAXPOOL, fe::ResampleMode_t::AVGPOOL_INCLUDE_PADDING,
                             fe::ResampleMode_t::AVGPOOL_EXCLUDE_PADDING};
  const Window& window = operation.window;
  fe::graph::Resample_attributes attributes;
  attributes.set_generate_index(false)
      .set_resampling_mode(modes.at(static_cast<size_t>(operation.pooling)))
      .set_padding_mode(operation.pooling == PoolingSpec::Kind::max ? fe::PaddingMode_t::NEG_INF_PAD
                                                                    : fe::PaddingMode_t::ZERO_PAD)
      .set_window(window.kernel)
      .set_stride(window.stride)
      .set_pre_padding(window.pad_begin)
      .set_post_padding(window.pad_end);
  return attributes;
}

/// In the order that cuDNN has precompiled kernels for.
Tensors::value_type convolution_and_epilogue(fe::graph::Graph& graph, const CudnnOperation& operation,
                                             const Tensors& in) {
  const auto pointwise = [](fe::PointwiseMode_t mode) { return fe::graph::Pointwise_attributes().set_mode(mode); };
  auto output = graph.conv_fprop(in[0], in[1], convolution<fe::graph::Conv_fprop_attributes>(operation.window));
  // Its shape cannot be inferred for every padding.
  if (has_epilogue(operation))
    output->set_dim(operation.writes[0].shape).set_stride(strides_of(operation, operation.writes[0].shape));
  for (const auto& addend : std::span(in).subspan(2))
    output = graph.pointwise(output, addend, pointwise(fe::PointwiseMode_t::ADD));
  return operation.relu ? graph.pointwise(output, pointwise(fe::PointwiseMode_t::RELU_FWD)) : output;
}

template <class Attributes>
Attributes attention(const CudnnOperation& operation) {
  Attributes attributes;
  attributes.set_attn_scale(operation.scale);
  if (!operation.causal) return attributes;
  attributes.set_diagonal_band_right_bound(0);
  // With as many queries as keys both corners mean the same, and more engines take the upper one.
  if (operation.reads[0].shape[2] != operation.reads[1].shape[2])
    attributes.set_diagonal_alignment(fe::DiagonalAlignment_t::BOTTOM_RIGHT);
  return attributes;
}

Tensors add_operation(fe::graph::Graph& graph, const CudnnOperation& operation, const Tensors& in) {
  switch (operation.kind) {
    case Kind::convolution: return {convolution_and_epilogue(graph, operation, in)};
    case Kind::convolution_data_gradient:
      return {graph.conv_dgrad(in[0], in[1], convolution<fe::graph::Conv_dgrad_attributes>(operation.window))};
    case Kind::convolution_weight_gradient:
      return {graph.conv_wgrad(in[0], in[1], convolution<fe::graph::Conv_wgrad_attributes>(operation.window))};
    case Kind::attention: {
      auto attributes = attention<fe::graph::SDPA_attributes>(operation);
      attributes.set_generate_stats(true).set_implementation(fe::AttentionImplementation_t::COMPOSITE);
      const auto results = graph.sdpa(in[0], in[1], in[2], attributes);
      return {results.begin(), results.end()};
    }
    case Kind::attention_gradient: {
      const auto results = graph.sdpa_backward(in[0], in[1], in[2], in[3], in[4], in[5],
                                               attention<fe::graph::SDPA_backward_attributes>(operation));
      return {results.begin(), results.end()};
    }
    default: return {graph.resample(in[0], pooling(operation))[0]};
  }
}

std::shared_ptr<fe::graph::Graph> make_graph(const CudnnOperation& operation) {
  auto graph = std::make_shared<fe::graph::Graph>();
  graph->set_intermediate_data_type(fe::DataType_t::FLOAT).set_compute_data_type(fe::DataType_t::FLOAT);
  Tensors inputs;
  for (const TensorType& type : operation.reads) {
    fe::graph::Tensor_attributes tensor;
    describe(tensor, operation, type, std::ssize(inputs));
    inputs.push_back(graph->tensor(tensor));
  }
  const Tensors outputs = add_operation(*graph, operation, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    describe(outputs[i]->set_output(true), operation, operation.writes.at(i), static_cast<int64_t>(inputs.size() + i));
  return graph;
}

/// The front end has one code for most failures, but its messages name cuDNN's own statuses.
bool mentions(const fe::error_t& status, std::initializer_list<std::string_view> words) {
  std::istringstream message(status.err_msg);
  for (std::string line; std::getline(message, line);) {
    // A reason quotes cuDNN's source, which names other statuses.
    line = line.substr(0, line.find("Reason:"));
    if (std::ranges::any_of(words, [&](std::string_view word) { return line.find(word) != std::string::npos; }))
      return true;
  }
  return false;
}

void require_memory(const fe::error_t& status) {
  require(!mentions(status, {"ALLOCATION_FAILED", "ALLOC_FAILED"}),
          "the GPU is out of memory: cuDNN cannot make a plan");
}

/// Whether cuDNN broke down, as opposed to having no engine.
bool is_breakdown(const fe::error_t& status) {
  return status.code == fe::error_code_t::CUDA_API_FAILED ||
         mentions(status, {"STATUS_INTERNAL_ERROR", "STATUS_EXECUTION_FAILED", "STATUS_NOT_INITIALIZED", "SUBLIBRARY"});
}

bool is_accepted(const fe::error_t& status) {
  require_memory(status);
  require(!is_breakdown(status), "cuDNN could not make a plan: {}", status.err_msg);
  return status.is_good();
}

/// Builds the first engine that cuDNN can, in the order of its heuristics.
bool build_engine(fe::graph::Graph& graph) {
  fe::error_t worst{fe::error_code_t::GRAPH_NOT_SUPPORTED, ""};
  for (int64_t index = 0; index < graph.get_execution_plan_count(); ++index) {
    const fe::error_t status = graph.build_plan_at_index(index);
    if (status.is_good()) return true;
    require_memory(status);
    if (is_breakdown(status)) worst = status;
  }
  return is_accepted(worst);
}

class BuiltPlan final : public CudnnPlan {
 public:
  BuiltPlan(cudnnHandle_t handle, std::shared_ptr<fe::graph::Graph> graph, size_t operands)
      : handle_(handle), graph_(std::move(graph)), operands_(static_cast<int64_t>(operands)) {}

  size_t workspace_bytes() const override { return graph_->get_workspace_size(); }

  void run(cudaStream_t stream, void* const* operands, void* workspace) const override {
    std::unordered_map<int64_t, void*> addresses;
    for (int64_t operand = 0; operand < operands_; ++operand) addresses.emplace(operand + 1, operands[operand]);
    check(cudnnSetStream(handle_, stream), "take a stream");
    const fe::error_t status = graph_->execute(handle_, addresses, workspace);
    require(status.is_good(), "cuDNN could not run a graph: {}", status.err_msg);
  }

 private:
  cudnnHandle_t handle_;
  std::shared_ptr<fe::graph::Graph> graph_;
  int64_t operands_;
};

std::shared_ptr<const CudnnPlan> build(const CudnnOperation& operation, cudnnHandle_t handle,
                                       const std::string& device) {
  std::shared_ptr<fe::graph::Graph> graph = make_graph(operation);
  if (handle == nullptr) {
    const auto properties = std::make_shared<fe::DeviceProperties>();
    const fe::error_t status = properties->deserialize({device.begin(), device.end()});
    require(status.is_good(), "cuDNN could not read the properties of a device: {}", status.err_msg);
    graph->set_device_properties(properties);
  }
  if (!is_accepted(graph->validate()) || !is_accepted(graph->build_operation_graph(handle)) ||
      !is_accepted(graph->create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}))) {
    return nullptr;
  }
  std::vector unwanted{fe::NumericalNote_t::DOWN_CONVERT_INPUTS, fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION};
  if (operation.reads[0].dtype == DType::float32 && !operation.tf32)
    unwanted.push_back(fe::NumericalNote_t::TENSOR_CORE);
  graph->deselect_numeric_notes(unwanted).deselect_workspace_greater_than(most_workspace);
  // An engine that is compiled for the graph takes a second to build, which an epilogue is not worth.
  if (has_epilogue(operation)) graph->deselect_behavior_notes({fe::BehaviorNote_t::RUNTIME_COMPILATION});
  if (!build_engine(*graph)) return nullptr;
  return std::make_shared<BuiltPlan>(handle, std::move(graph), operation.reads.size() + operation.writes.size());
}

std::string key_of(const CudnnOperation& operation) {
  const auto& [kind, reads, writes, window, pooling, tf32, relu, scale, causal] = operation;
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {}", fmt::underlying(kind), fmt::join(reads, ","),
                     fmt::join(writes, ","), window.kernel, window.stride, window.dilate, window.pad_begin,
                     window.pad_end, fmt::underlying(pooling), tf32, relu, scale, causal);
}

}  // namespace

std::shared_ptr<const CudnnPlan> CudnnPlans::find_or_build(const CudnnOperation& operation) {
  // A server may meet ever new shapes.
  constexpr size_t most_plans = 4096;
  std::string key = key_of(operation);
  if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
  if (plans_.size() >= most_plans) plans_.clear();
  return plans_.emplace(std::move(key), build(operation, handle, device_properties)).first->second;
}

}  // namespace symgraph::cuda
