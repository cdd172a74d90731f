#include "cli/metrics/server.hpp"

#include <csignal>
#include <memory>
#include <set>
#include <thread>

#include "cli/common/failure.hpp"
#include "cli/metrics/families.hpp"
#include "cli/metrics/http_server.hpp"
#include "config/option_table.hpp"
#include "config/values.hpp"

namespace deft::cli::metrics {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto sample_pause = 10ms;
constexpr auto reading_interval = 1s;

volatile std::sig_atomic_t stop_requested = 0;

/// Takes a reading each second. A request gets the latest, so a flood of them costs NVML nothing.
class Exporter {
public:
    explicit Exporter(Monitor& monitor) : monitor_(monitor) {}

    /// Returns the pause until the next call.
    std::chrono::nanoseconds sample() {
        if (Clock::now() >= next_reading_) {
            read();
        }
        return monitor_.sample(sample_pause);
    }

    std::shared_ptr<const std::string> text() {
        if (!text_) {
            text_ = std::make_shared<const std::string>(exposition_text(families_of(usage_)));
        }
        return text_;
    }

private:
    void read() {
        usage_ = monitor_.read();
        next_reading_ = Clock::now() + reading_interval;
        text_.reset();
        std::set<std::string> problems(usage_.problems.begin(), usage_.problems.end());
        problems.insert(usage_.nvml_problem);
        for (const std::string& problem : problems) {
            if (!problem.empty() && !reported_.contains(problem)) {
                complain("warning: " + problem);
            }
        }
        reported_ = std::move(problems);
    }

    Monitor& monitor_;
    Usage usage_;
    std::shared_ptr<const std::string> text_;  ///< Of `usage_`, once it was asked for.
    Clock::time_point next_reading_;
    std::set<std::string> reported_;
};

HttpServer listen(const Address& address, Exporter& exporter) {
    try {
        return {
            address.host, address.port, {"/metrics", "text/plain; version=0.0.4; charset=utf-8", [&exporter] {
                                             return exporter.text();
                                         }}};
    } catch (const std::runtime_error& error) {
        throw Failure(ExitCode::failure, fmt::format("cannot listen on {}: {}; give --listen another address",
                                                     address.text(), error.what()));
    }
}

}  // namespace

Address Address::parse(std::string_view text) {
    Address address;
    std::string_view host = text;
    std::optional<std::uint32_t> port = address.port;
    if (const std::size_t colon = text.rfind(':'); colon != std::string_view::npos && !text.ends_with(']')) {
        host = text.substr(0, colon);
        port = parse_count(text.substr(colon + 1));
    } else if (text.find_first_not_of("0123456789") == std::string_view::npos && !text.empty()) {
        host = "";
        port = parse_count(text);
    }
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (!port || *port > UINT16_MAX || (!bracketed && host.find_first_of(":/[]") != std::string_view::npos)) {
        throw Failure(
            ExitCode::usage,
            wrong_value("--listen", "a port, or an address such as 0.0.0.0:9747 or [::]:9747", text));
    }
    host = bracketed ? host.substr(1, host.size() - 2) : host;
    return {host.empty() ? address.host : std::string(host), static_cast<std::uint16_t>(*port)};
}

std::string Address::text() const {
    return host.find(':') != std::string::npos ? fmt::format("[{}]:{}", host, port)
                                               : fmt::format("{}:{}", host, port);
}

void serve(Monitor& monitor, Address address) {
    // The first process of a container gets no signal that it does not handle.
    for (const int signal : {SIGINT, SIGTERM}) {
        std::signal(signal, [](int) { stop_requested = 1; });
    }
    Exporter exporter(monitor);
    HttpServer server = listen(address, exporter);
    address.port = server.port();
    complain(fmt::format("serving http://{}/metrics", address.text()));
    while (stop_requested == 0) {
        const auto pause = exporter.sample();
        server.poll();
        std::this_thread::sleep_for(pause);
    }
}

}  // namespace deft::cli::metrics
