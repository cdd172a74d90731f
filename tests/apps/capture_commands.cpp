// Stream capture and graphs.
#include <algorithm>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

// Each list is in the order of CUDA's enumeration.
constexpr std::array<std::string_view, 3> modes{"global", "thread_local", "relaxed"};
constexpr std::array<std::string_view, 3> statuses{"none", "active", "invalidated"};
constexpr std::array<std::string_view, 4> node_types{"kernel", "copy", "fill", "host"};

CUstreamCaptureMode mode_of(const Request& request) {
    const auto* const found = std::ranges::find(modes, request.text("mode", "global"));
    if (found == modes.end()) {
        throw std::runtime_error("unknown capture mode");
    }
    return static_cast<CUstreamCaptureMode>(found - modes.begin());
}

Json count_nodes(const Driver& cuda, CUgraph graph) {
    std::size_t count = 0;
    cuda.cuGraphGetNodes(graph, nullptr, &count);
    std::vector<CUgraphNode> nodes(count);
    if (count > 0) {
        cuda.cuGraphGetNodes(graph, nodes.data(), &count);
    }
    std::map<std::string_view, int> counts;
    for (CUgraphNode node : nodes) {
        CUgraphNodeType type{};
        cuda.cuGraphNodeGetType(node, &type);
        ++counts[type < node_types.size() ? node_types.at(type) : "other"];
    }
    return counts;
}

Json begin_capture(const Request& request) {
    const Driver& cuda = request.cuda();
    const std::string form = request.text("form");
    if (form == "recapture") {
        CUgraph graph = request.use().sources.at(request.text("graph"));
        cuda.cuStreamBeginRecaptureToGraph(request.stream(), mode_of(request), graph, nullptr, nullptr);
    } else if (form == "graphics") {
        cuda.cuStreamBeginCaptureToCig(request.stream(), nullptr);
    } else {
        cuda.cuStreamBeginCapture_v2(request.stream(), mode_of(request));
    }
    return {};
}

Json end_capture(const Request& request) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    request.cuda().cuStreamEndCapture(request.stream(), &graph);
    request.cuda().cuGraphInstantiateWithFlags(&executable, graph, 0U);
    const std::scoped_lock lock(request.gpu().mutex);
    request.gpu().objects.graphs[request.text("graph")] = executable;
    const Json nodes = count_nodes(request.cuda(), graph);
    request.cuda().cuGraphDestroy(graph);
    return {{"nodes", nodes}};
}

Json capture_status(const Request& request) {
    CUstreamCaptureStatus status{};
    request.cuda().cuStreamIsCapturing(request.stream(), &status);
    return {{"status", statuses.at(status)}};
}

Json thread_mode(const Request& request) {
    CUstreamCaptureMode mode = mode_of(request);
    request.cuda().cuThreadExchangeStreamCaptureMode(&mode);
    return {{"previous", modes.at(mode)}};
}

Json launch_graph(const Request& request) {
    Gpu& owner = Request::gpu_at(request.get("graph_device", request.device()));
    std::unique_lock lock(owner.mutex);
    CUgraphExec executable = owner.objects.graphs.at(request.text("graph"));
    lock.unlock();
    for (int count = request.get("count", 1); count > 0; --count) {
        request.cuda().cuGraphLaunch(executable, request.stream());
        if (request.get("sync", false)) {
            request.cuda().cuStreamSynchronize(request.stream());
        }
    }
    return {};
}

}  // namespace

Commands capture_commands() {
    return {{"begin_capture", begin_capture},
            {"end_capture", end_capture},
            {"capture_status", capture_status},
            {"thread_mode", thread_mode},
            {"launch_graph", launch_graph}};
}

}  // namespace deft::apps
