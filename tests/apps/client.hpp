// What the client's commands share. README.md lists the commands.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>

#include "tests/apps/driver.hpp"

namespace deft::apps {

using Json = nlohmann::json;

constexpr std::size_t buffer_size = 1024;

/// Host memory that kernels use. It outlives contexts, and is read with no CUDA call.
struct alignas(4096) Page {
    std::atomic<std::uint64_t> completed;
    std::atomic<std::uint64_t> checksum;
    std::atomic<std::uint32_t> flag;
    std::atomic<std::uint32_t> word;
    alignas(256) std::array<std::uint8_t, buffer_size> input;
    std::array<std::uint8_t, buffer_size> output;
};

/// Everything that dies with a context.
struct Objects {
    CUcontext context = nullptr;
    CUdeviceptr page = 0;
    CUdeviceptr first_buffer = 0;
    CUdeviceptr second_buffer = 0;
    std::map<std::string, CUfunction> kernels;
    std::map<std::string, CUstream> streams;
    std::map<std::string, CUevent> events;
    std::map<std::string, CUgraphExec> graphs;
    std::map<std::string, CUgraph> sources;  ///< Of the graphs that were built by hand.
};

struct Gpu {
    Page page{};
    std::atomic<std::uint64_t> tokens = 0;
    std::atomic<std::uint64_t> callbacks = 0;
    std::atomic<bool> stop_serving = false;
    std::mutex mutex;  ///< Guards the maps in `objects`.
    Objects objects;
};

/// One command, with the things that its arguments name.
class Request {
public:
    Request(Json arguments, const Route& route);

    template <typename Value>
    [[nodiscard]] Value get(const char* key, const Value& otherwise) const {
        return arguments_.value(key, otherwise);
    }
    [[nodiscard]] std::string text(const char* key, const char* otherwise = "") const {
        return arguments_.value(key, otherwise);
    }
    [[nodiscard]] int device() const { return get("device", 0); }

    /// Loads the driver on first use.
    [[nodiscard]] const Driver& cuda() const;
    /// Makes no CUDA call.
    [[nodiscard]] Gpu& gpu() const { return gpu_at(device()); }
    static Gpu& gpu_at(int device);
    /// Makes the device's context current.
    Objects& use() const;
    [[nodiscard]] CUstream stream() const;
    [[nodiscard]] CUevent event(const char* key = "event") const;

    void open() const;

private:
    Json arguments_;
    const Route* route_;
};

using Commands = std::map<std::string, std::function<Json(const Request&)>>;

/// Launches one of the kernels of kernels.ptx, with one thread, by the request's `form`.
void launch_kernel(const Request& request, const std::string& kernel, std::vector<std::uint64_t> arguments);

/// Waits for the work in the way that `kind` names.
Json synchronize(const Request& request);

Commands capture_commands();
Commands content_commands();
Commands context_commands();
Commands copy_commands();
Commands cost_commands();
Commands graph_commands();
Commands large_copy_commands();
Commands launch_commands();
Commands memory_commands();
Commands process_commands();
Commands rank_commands();
Commands serve_commands();
Commands sync_commands();

}  // namespace deft::apps
