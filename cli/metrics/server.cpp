#include "cli/metrics/server.hpp"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netdb.h>

#include <csignal>
#include <cstring>
#include <memory>
#include <set>

#include "cli/common/failure.hpp"
#include "cli/metrics/families.hpp"
#include "config/option_table.hpp"
#include "config/values.hpp"

namespace deft::cli::metrics {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto sample_pause = 10ms;
constexpr auto reading_interval = 1s;

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

template <typename Object>
Owned<Object> own(Object* object, void (*release)(Object*)) {
    if (object == nullptr) {
        throw Failure(ExitCode::failure, fmt::format("cannot start the server: {}", std::strerror(errno)));
    }
    return {object, release};
}

/// One thread samples, reads and answers. A request gets the latest reading, so a flood of them costs NVML
/// nothing.
class Exporter {
public:
    explicit Exporter(Monitor& monitor) : monitor_(monitor) {}

    void listen(Address& address) {
        evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
        evhttp_set_timeout(http_.get(), 10);
        evhttp_set_max_headers_size(http_.get(), 16384);
        evhttp_set_max_body_size(http_.get(), 0);
        evhttp_set_gencb(http_.get(), on_request, this);
        errno = 0;
        evhttp_bound_socket* bound =
            evhttp_bind_socket_with_handle(http_.get(), address.host.c_str(), address.port);
        if (bound == nullptr) {
            throw Failure(ExitCode::failure,
                          fmt::format("cannot listen on {}: {}; give --listen another address",
                                      address.text(), errno != 0 ? std::strerror(errno) : "no such host"));
        }
        sockaddr_in6 chosen{};  // Both families keep the port in one place.
        socklen_t size = sizeof chosen;
        getsockname(evhttp_bound_socket_get_fd(bound), reinterpret_cast<sockaddr*>(&chosen), &size);
        address.port = ntohs(chosen.sin6_port);
    }

    void run() {
        for (event* stop : {interrupt_.get(), terminate_.get()}) {
            event_add(stop, nullptr);
        }
        while (event_base_got_break(base_.get()) == 0) {
            if (Clock::now() >= next_reading_) {
                read();
            }
            const timeval pause{0, monitor_.sample(sample_pause) / 1us};
            event_base_loopexit(base_.get(), &pause);
            event_base_dispatch(base_.get());
        }
    }

private:
    void read() {
        usage_ = monitor_.read();
        next_reading_ = Clock::now() + reading_interval;
        text_.clear();
        std::set<std::string> problems(usage_.problems.begin(), usage_.problems.end());
        problems.insert(usage_.nvml_problem);
        for (const std::string& problem : problems) {
            if (!problem.empty() && !reported_.contains(problem)) {
                complain("warning: " + problem);
            }
        }
        reported_ = std::move(problems);
    }

    static void on_request(evhttp_request* request, void* exporter) noexcept {
        auto& self = *static_cast<Exporter*>(exporter);
        const char* const path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
        if (path == nullptr || std::string_view(path) != "/metrics") {
            evhttp_send_error(request, HTTP_NOTFOUND, "Not Found; see /metrics");
            return;
        }
        try {
            if (self.text_.empty()) {
                self.text_ = exposition_text(families_of(self.usage_));
            }
        } catch (const std::exception&) {
            evhttp_send_error(request, HTTP_INTERNAL, nullptr);
            return;
        }
        evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                          "text/plain; version=0.0.4; charset=utf-8");
        if (evhttp_request_get_command(request) == EVHTTP_REQ_GET) {
            evbuffer_add(evhttp_request_get_output_buffer(request), self.text_.data(), self.text_.size());
        }
        evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
    }

    /// The first process of a container gets no signal that it does not handle.
    Owned<event> stop_at(int signal) {
        const auto stop = [](evutil_socket_t, short, void* base) {
            event_base_loopbreak(static_cast<event_base*>(base));
        };
        return own(evsignal_new(base_.get(), signal, stop, base_.get()), event_free);
    }

    Monitor& monitor_;
    Owned<event_base> base_ = own(event_base_new(), event_base_free);
    Owned<evhttp> http_ = own(evhttp_new(base_.get()), evhttp_free);
    Owned<event> interrupt_ = stop_at(SIGINT);
    Owned<event> terminate_ = stop_at(SIGTERM);
    Usage usage_;
    std::string text_;  ///< Of `usage_`, once it was asked for.
    Clock::time_point next_reading_;
    std::set<std::string> reported_;
};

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
    std::signal(SIGPIPE, SIG_IGN);
    event_set_log_callback([](int, const char*) {});  // Its failures come back as results.
    Exporter exporter(monitor);
    exporter.listen(address);
    complain(fmt::format("serving http://{}/metrics", address.text()));
    exporter.run();
}

}  // namespace deft::cli::metrics
