// A scriptable CUDA program: one JSON command a line on stdin, one JSON answer a line on stdout.
#include <CLI/CLI.hpp>
#include <condition_variable>
#include <deque>
#include <future>
#include <iostream>
#include <thread>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

/// A named thread that runs commands in order.
class Worker {
public:
    /// An empty task ends the thread.
    void post(std::packaged_task<Json()> task) {
        const std::scoped_lock lock(mutex_);
        if (task.valid()) {
            answers_.push_back(task.get_future());
        }
        tasks_.push_back(std::move(task));
        posted_.notify_one();
    }

    /// Waits for all posted commands. Gives the last answer, or throws the first error.
    Json collect() {
        Json last;
        for (auto& answer : std::exchange(answers_, {})) {
            last = answer.get();
        }
        return last;
    }

    void end() {
        post({});
        thread_.join();
    }

private:
    void run() {
        while (true) {
            std::unique_lock lock(mutex_);
            posted_.wait(lock, [&] { return !tasks_.empty(); });
            auto task = std::move(tasks_.front());
            tasks_.pop_front();
            lock.unlock();
            if (!task.valid()) {
                return;
            }
            task();
        }
    }

    std::mutex mutex_;
    std::condition_variable posted_;
    std::deque<std::packaged_task<Json()>> tasks_;
    std::vector<std::future<Json>> answers_;
    std::thread thread_{[this] { run(); }};
};

class Interpreter {
public:
    explicit Interpreter(Route route) : route_(std::move(route)) {
        for (auto* list : {capture_commands, content_commands, context_commands, copy_commands, cost_commands,
                           graph_commands, large_copy_commands, launch_commands, memory_commands,
                           process_commands, rank_commands, serve_commands, sync_commands}) {
            commands_.merge(list());
        }
    }

    Json answer(const std::string& line) {
        try {
            const Json result = run(Request(Json::parse(line), route_));
            return result.is_null() ? Json::object() : result;
        } catch (const CudaError& error) {
            return {{"cuda_error", error.result}, {"call", error.call}};
        } catch (const std::exception& error) {
            return {{"error", error.what()}};
        }
    }

private:
    Json run(const Request& request) {
        const std::string name = request.text("command");
        const std::string thread = request.text("thread");
        if (name == "join") {
            return workers_.at(thread).collect();
        }
        if (name == "end_thread") {
            workers_.at(thread).end();
            return workers_.extract(thread).mapped().collect();
        }
        if (!commands_.contains(name)) {
            throw std::runtime_error("unknown command " + name);
        }
        const auto& command = commands_.at(name);
        if (thread.empty()) {
            return command(request);
        }
        Worker& worker = workers_[thread];
        worker.post(std::packaged_task<Json()>([&command, request] { return command(request); }));
        return request.get("wait", true) ? worker.collect() : Json{};
    }

    Route route_;
    Commands commands_;
    std::map<std::string, Worker> workers_;
};

int serve(int argc, char** argv) {
    Route route;
    CLI::App app("A scriptable CUDA program for tests");
    app.add_option("--route", route.kind, "How to find the driver's functions")
        ->check(CLI::IsMember({"import", "dlsym", "proc", "proc_v1"}));
    app.add_option("--cuda-version", route.version, "The version to ask cuGetProcAddress for");
    app.add_flag("--per-thread", route.per_thread, "Use the per-thread variants of the functions");
    CLI11_PARSE(app, argc, argv);

    // Never destroyed: the process must be able to exit while its threads are blocked in CUDA calls.
    static auto* const interpreter = new Interpreter(route);
    for (std::string line; std::getline(std::cin, line);) {
        std::cout << interpreter->answer(line) << '\n' << std::flush;
    }
    return 0;
}

}  // namespace
}  // namespace deft::apps

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    return deft::apps::serve(argc, argv);
}
