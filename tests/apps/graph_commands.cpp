// Graphs that are built by hand, and updates of their executables. These commands are for one thread.
#include <dlfcn.h>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

/// A node's parameters, with the arguments that they point to.
struct Kernel {
    Kernel(const Request& request, const Json& node) {
        const Objects& objects = request.use();
        const bool blocks = node.value("block", false);
        arguments = {blocks ? objects.page + offsetof(Page, flag) : node.value("us", 0U), objects.page,
                     node.value("token", 0U)};
        parameters.func = objects.kernels.at(blocks ? "wait_flag" : "spin");
        parameters.gridDimX = parameters.gridDimY = parameters.gridDimZ = 1;
        parameters.blockDimX = parameters.blockDimY = parameters.blockDimZ = 1;
        parameters.kernelParams = pointers.data();
    }

    std::array<CUdeviceptr, 3> arguments{};
    std::array<void*, 3> pointers{arguments.data(), &arguments[1], &arguments[2]};
    CUDA_KERNEL_NODE_PARAMS_v2 parameters{};
};

CUgraph build(const Request& request, const Json& nodes);

CUgraphNode add_node(const Request& request, CUgraph graph, const Json& node) {
    const Driver& cuda = request.cuda();
    constexpr std::size_t no_parents = 0;
    CUgraphNode added = nullptr;
    if (node.contains("child")) {
        CUgraph child = build(request, node["child"]);
        cuda.cuGraphAddChildGraphNode(&added, graph, nullptr, no_parents, child);
        cuda.cuGraphDestroy(child);
    } else if (node.contains("allocate")) {
        CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
        allocation.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
        allocation.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, request.device()};
        allocation.bytesize = node["allocate"];
        cuda.cuGraphAddMemAllocNode(&added, graph, nullptr, no_parents, &allocation);
    } else {
        const Kernel kernel(request, node);
        cuda.cuGraphAddKernelNode_v2(&added, graph, nullptr, no_parents, &kernel.parameters);
    }
    return added;
}

CUgraph build(const Request& request, const Json& nodes) {
    CUgraph graph = nullptr;
    request.use();
    request.cuda().cuGraphCreate(&graph, 0U);
    std::vector<CUgraphNode> added;
    for (const Json& node : nodes) {
        added.push_back(add_node(request, graph, node));
    }
    for (std::size_t index = 0; index < added.size(); ++index) {
        CUgraphEdgeData edge{};
        edge.from_port = nodes[index].value<unsigned char>("port", 0);
        edge.type = edge.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC ? 1 : 0;
        for (const std::size_t parent :
             nodes[index].value("after", std::vector(index > 0 ? 1 : 0, index - 1))) {
            request.cuda().cuGraphAddDependencies_v2(graph, &added.at(parent), &added[index], &edge,
                                                     std::size_t{1});
        }
    }
    return graph;
}

std::vector<CUgraphNode> nodes_of(const Request& request, CUgraph graph) {
    std::size_t count = 0;
    request.cuda().cuGraphGetNodes(graph, nullptr, &count);
    std::vector<CUgraphNode> nodes(count);
    request.cuda().cuGraphGetNodes(graph, nodes.data(), &count);
    return nodes;
}

CUgraphExec executable_of(const Request& request) {
    return request.use().graphs.at(request.text("graph"));
}

CUgraphNode node_at_path(const Request& request) {
    CUgraph graph = request.use().sources.at(request.text("graph"));
    CUgraphNode node = nullptr;
    for (const std::size_t index : request.get("path", std::vector<std::size_t>{})) {
        if (node != nullptr) {
            request.cuda().cuGraphChildGraphNodeGetGraph(node, &graph);
        }
        node = nodes_of(request, graph).at(index);
    }
    return node;
}

Json build_graph(const Request& request) {
    CUgraph graph = build(request, request.get("nodes", Json::array()));
    request.cuda().cuGraphInstantiateWithFlags(&request.use().graphs[request.text("graph")], graph,
                                               request.get("flags", 0ULL));
    request.use().sources[request.text("graph")] = graph;
    if (!request.get("keep_source", true)) {
        request.cuda().cuGraphDestroy(graph);
    }
    return {};
}

Json update_graph(const Request& request) {
    CUgraph graph = build(request, request.get("nodes", Json::array()));
    CUgraphExecUpdateResultInfo details{};
    if (request.get("path", Json::array()).empty()) {
        request.cuda().cuGraphExecUpdate_v2(executable_of(request), graph, &details);
    } else {
        request.cuda().cuGraphExecChildGraphNodeSetParams(executable_of(request), node_at_path(request),
                                                          graph);
    }
    request.cuda().cuGraphDestroy(graph);
    return {};
}

Json set_node(const Request& request) {
    const Kernel kernel(request, request.get("node", Json::object()));
    request.cuda().cuGraphExecKernelNodeSetParams_v2(executable_of(request), node_at_path(request),
                                                     &kernel.parameters);
    return {};
}

Json enable_node(const Request& request) {
    request.cuda().cuGraphNodeSetEnabled(executable_of(request), node_at_path(request),
                                         request.get("enabled", true) ? 1U : 0U);
    return {};
}

/// Leaves it to the function `disable` of a library, which brings its own way to the driver.
Json disable_node_in_plugin(const Request& request) {
    const int binding = request.get("deep_bind", false) ? RTLD_DEEPBIND : 0;
    void* const plugin = dlopen(request.text("plugin").c_str(), RTLD_LAZY | binding);
    if (plugin == nullptr) {
        throw std::runtime_error(dlerror());
    }
    const Checked<CUresult (*)(CUgraphExec, CUgraphNode)> disable{
        "disable", reinterpret_cast<CUresult (*)(CUgraphExec, CUgraphNode)>(dlsym(plugin, "disable"))};
    disable(executable_of(request), node_at_path(request));
    if (request.get("unload", false)) {
        dlclose(plugin);
    }
    return {};
}

Json destroy_graph(const Request& request) {
    request.cuda().cuGraphExecDestroy(executable_of(request));
    return {};
}

Json count_nodes(const Request& request) {
    return {{"count", nodes_of(request, request.use().sources.at(request.text("graph"))).size()}};
}

}  // namespace

Commands graph_commands() {
    return {{"build_graph", build_graph},
            {"update_graph", update_graph},
            {"set_node", set_node},
            {"enable_node", enable_node},
            {"destroy_graph", destroy_graph},
            {"count_nodes", count_nodes},
            {"disable_node_in_plugin", disable_node_in_plugin}};
}

}  // namespace deft::apps
