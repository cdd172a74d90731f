// Serves one page over HTTP, in bounded memory and CPU time whatever its clients do.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace deft::cli::metrics {

struct Page {
    std::string path;
    std::string content_type;
    /// Called for each request. Clients share the text, so that a slow one costs no copy.
    std::function<std::shared_ptr<const std::string>()> text;
};

class HttpServer {
public:
    /// Throws std::runtime_error, with the cause alone, if it cannot listen there. Port 0 takes a free one.
    HttpServer(const std::string& host, std::uint16_t port, Page page);
    HttpServer(const HttpServer&) = delete;
    HttpServer& operator=(const HttpServer&) = delete;
    ~HttpServer();

    [[nodiscard]] std::uint16_t port() const;

    /// Does a fixed amount of the work that is ready, and never waits. How often it is called therefore
    /// bounds the CPU time that clients can cause.
    void poll();

private:
    class Listener;
    std::unique_ptr<Listener> listener_;
};

}  // namespace deft::cli::metrics
