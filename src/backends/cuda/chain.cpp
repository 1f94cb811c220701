#include "backends/cuda/chain.h"

#include <utility>

#include "backends/cuda/driver.h"

namespace roost::cuda {
namespace {

CUgraphNode last_captured_node(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  check(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count),
        "read a capture");
  check(count == 1 ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE, "capture a kernel");
  return nodes[0];
}

}  // namespace

Chain::Chain(std::vector<const Operation*> operations, const BuildContext& context)
    : operations_(std::move(operations)), context_(context) {}

void Chain::enqueue(const Frame& frame, CUstream stream, std::vector<CallerNode>* caller_nodes) const {
  bool follows_own_kernel = false;
  for (const Operation* operation : operations_) {
    if (const auto* library_call = std::get_if<LibraryCall>(operation)) {
      (*library_call)(frame, stream);
      follows_own_kernel = false;
      continue;
    }
    BoundKernel kernel(std::get<KernelCall>(*operation), frame);
    if (kernel.is_empty()) continue;
    kernel.launch(stream,
                  follows_own_kernel && context_.architecture >= 90 && context_.switches.dependent_launch);
    follows_own_kernel = true;
    if (caller_nodes != nullptr && kernel.touches_caller())
      caller_nodes->push_back({std::move(kernel), last_captured_node(stream)});
  }
}

void Chain::capture(const Frame& frame) {
  const std::shared_ptr<CUstream_st> stream = make_stream(context_.device);
  CUgraph graph = nullptr;
  caller_nodes_.clear();
  check(driver().cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
  try {
    enqueue(frame, stream.get(), &caller_nodes_);
  } catch (...) {
    if (driver().cuStreamEndCapture(stream.get(), &graph) == CUDA_SUCCESS) driver().cuGraphDestroy(graph);
    throw;
  }
  check(driver().cuStreamEndCapture(stream.get(), &graph), "end a capture");
  graph_ = own(context_.device, graph, driver().cuGraphDestroy);
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
  executable_ = own(context_.device, executable, driver().cuGraphExecDestroy);
}

void Chain::run(const Frame& frame, Stream stream) {
  const DeviceScope scope(context_.device);
  auto* handle = static_cast<CUstream>(stream.handle);
  const bool recurs = std::exchange(has_run_, true);
  // A lone kernel is launched sooner than a graph of it is updated.
  if (!recurs || operations_.size() <= 1 || !context_.switches.graphs || is_capturing(handle))
    return enqueue(frame, handle, nullptr);
  if (!executable_) capture(frame);
  for (auto& [kernel, node] : caller_nodes_) kernel.follow_caller(frame, executable_.get(), node);
  check(driver().cuGraphLaunch(executable_.get(), handle), "launch a graph");
}

}  // namespace roost::cuda
