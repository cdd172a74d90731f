#include "cli/metrics/http_server.hpp"

// Boost 1.74 uses std::exchange without including it.
// clang-format off
#include <utility>
// clang-format on

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/span_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <deque>
#include <stdexcept>

namespace deft::cli::metrics {
namespace {

namespace http = boost::beast::http;
using boost::asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

constexpr std::size_t most_connections = 32;
constexpr int most_waiting_connections = 128;
constexpr std::uint32_t largest_request = 16384;
constexpr std::chrono::seconds longest_connection{10};
constexpr int steps_per_poll = 32;  // A request takes about five.

/// Answers one request and closes, so that a client cannot pile up requests or answers.
class Connection : public std::enable_shared_from_this<Connection> {
public:
    Connection(tcp::socket socket, const Page& page) : socket_(std::move(socket)), page_(page) {
        request_.header_limit(largest_request);
    }

    void start() {
        http::async_read_header(socket_, buffer_, request_,
                                [self = shared_from_this()](const error_code& error, std::size_t) {
                                    self->answer(error ? http::status::bad_request : self->find_page());
                                });
    }

    /// What it is waiting for then fails, which releases it.
    void close() {
        error_code ignored;
        socket_.close(ignored);  // NOLINT(*-unused-return-value): it is closed whatever the error.
    }

    [[nodiscard]] bool is_over() const {
        return !socket_.is_open() || Clock::now() - opened_ > longest_connection;
    }

private:
    http::status find_page() {
        const auto& request = request_.get();
        if (request.method() != http::verb::get && request.method() != http::verb::head) {
            response_.set(http::field::allow, "GET, HEAD");
            return http::status::method_not_allowed;
        }
        if (request.target().substr(0, request.target().find('?')) != page_.path) {
            text_ = std::make_shared<const std::string>("Not found; see " + page_.path + "\n");
            return http::status::not_found;
        }
        try {
            text_ = page_.text();
            return http::status::ok;
        } catch (const std::exception&) {
            return http::status::internal_server_error;
        }
    }

    void answer(http::status status) {
        response_.result(status);
        response_.keep_alive(false);
        response_.set(http::field::content_type,
                      status == http::status::ok ? page_.content_type : "text/plain");
        response_.content_length(text_ ? text_->size() : 0);
        if (text_ && request_.get().method() == http::verb::get) {
            response_.body() = {text_->data(), text_->size()};
        }
        http::async_write(socket_, response_,
                          [self = shared_from_this()](const error_code&, std::size_t) { self->close(); });
    }

    tcp::socket socket_;
    const Page& page_;
    Clock::time_point opened_ = Clock::now();
    boost::beast::flat_buffer buffer_{largest_request};
    http::request_parser<http::empty_body> request_;
    http::response<http::span_body<const char>> response_;
    std::shared_ptr<const std::string> text_;  ///< What `response_` points into.
};

}  // namespace

class HttpServer::Listener {
public:
    Listener(const std::string& host, std::uint16_t port, Page page)
        : page_(std::move(page)), acceptor_(events_, resolve(host, port)) {
        acceptor_.listen(most_waiting_connections);
        accept();
    }

    [[nodiscard]] std::uint16_t port() const { return acceptor_.local_endpoint().port(); }

    void poll() {
        for (int step = 0; step < steps_per_poll && events_.poll_one() != 0; ++step) {
        }
        close_finished();
    }

private:
    tcp::endpoint resolve(const std::string& host, std::uint16_t port) {
        return tcp::resolver(events_)
            .resolve(host, std::to_string(port), tcp::resolver::passive)
            .begin()
            ->endpoint();
    }

    void accept() {
        acceptor_.async_accept([this](const error_code& error, tcp::socket socket) {
            close_finished();
            // The oldest makes room, so that silent clients cannot keep a scraper out. An error means that
            // descriptors or memory have run out.
            if (connections_.size() >= (error ? 1 : most_connections)) {
                connections_.front()->close();
                connections_.pop_front();
            }
            if (!error) {
                connections_.push_back(std::make_shared<Connection>(std::move(socket), page_));
                connections_.back()->start();
            }
            accept();
        });
    }

    void close_finished() {
        std::erase_if(connections_, [](const std::shared_ptr<Connection>& connection) {
            const bool over = connection->is_over();
            if (over) {
                connection->close();
            }
            return over;
        });
    }

    Page page_;
    boost::asio::io_context events_;
    tcp::acceptor acceptor_;
    std::deque<std::shared_ptr<Connection>> connections_;  ///< The oldest first.
};

HttpServer::HttpServer(const std::string& host, std::uint16_t port, Page page) {
    try {
        listener_ = std::make_unique<Listener>(host, port, std::move(page));
    } catch (const boost::system::system_error& error) {
        throw std::runtime_error(error.code().message());
    }
}

HttpServer::~HttpServer() = default;

std::uint16_t HttpServer::port() const {
    return listener_->port();
}

void HttpServer::poll() {
    listener_->poll();
}

}  // namespace deft::cli::metrics
