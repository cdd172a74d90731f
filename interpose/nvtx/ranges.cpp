// The numbers and layouts here are those of NVTX's interface for tools, versions 2 and 3.
#include "interpose/nvtx/ranges.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "scheduler/marked_ranges.hpp"

namespace deft::nvtx {
namespace {

/// Domains, registered strings and the identifiers of ranges are all one word that the tool chooses.
using Handle = std::uintptr_t;
constexpr Handle default_domain = 0;
// For the last two.
constexpr Handle of_other_name = 1;
constexpr Handle of_request = 2;

/// What a push or pop returns when there is no tool.
constexpr int depth_unknown = -2;

struct EventAttributes {
    std::uint16_t version;
    std::uint16_t size;
    std::array<std::byte, 28> looks_and_payload;
    std::int32_t message_type;
    const void* message;
};

struct CallbackTables {
    std::size_t size;
    /// Gives an array of places for callbacks, and its last index.
    int (*of_module)(int module, void**** places, unsigned* last);
};

/// Set before any callback can run, and never freed.
constinit std::atomic<const std::string*> request_name{nullptr};

template <typename Char>
bool is_request(const Char* text) {
    const auto same = [](Char letter, char wanted) { return letter == static_cast<Char>(wanted); };
    return text != nullptr && std::ranges::equal(std::basic_string_view(text), *request_name.load(), same);
}

bool is_request(const EventAttributes* event) {
    if (event == nullptr || event->size < sizeof(EventAttributes)) {
        return false;
    }
    switch (event->message_type) {
        case 1:
            return is_request(static_cast<const char*>(event->message));
        case 2:
            return is_request(static_cast<const wchar_t*>(event->message));
        case 3:
            return reinterpret_cast<Handle>(event->message) == of_request;
        default:
            return false;
    }
}

/// A thread has a stack of ranges for each domain. Only the one with its outermost request matters.
struct PushedRequest {
    Handle domain = default_domain;
    unsigned depth = 0;  ///< From the request on; 0 if there is none.
};

constinit thread_local PushedRequest pushed;

template <typename Message>
int push_in(Handle domain, const Message* message) {
    if (pushed.depth > 0) {
        pushed.depth += domain == pushed.domain ? 1 : 0;
    } else if (is_request(message)) {
        pushed = {domain, 1};
        scheduler::marked_ranges.begin();
    }
    return depth_unknown;
}

int pop_in(Handle domain) {
    if (pushed.depth > 0 && domain == pushed.domain) {
        if (--pushed.depth == 0) {
            scheduler::marked_ranges.end();
        }
    }
    return depth_unknown;
}

template <typename Message>
std::uint64_t start_in(Handle /*domain*/, const Message* message) {
    if (!is_request(message)) {
        return of_other_name;
    }
    scheduler::marked_ranges.begin();
    return of_request;
}

void end_in(Handle /*domain*/, std::uint64_t range) {
    if (range == of_request) {
        scheduler::marked_ranges.end();
    }
}

template <typename Char>
Handle register_string(Handle /*domain*/, const Char* text) {
    return is_request(text) ? of_request : of_other_name;
}

/// Domains of one name are one domain.
template <typename Char>
Handle create_domain(const Char* name) {
    return name != nullptr ? std::hash<std::basic_string_view<Char>>{}(name) | 1U : default_domain;
}

template <auto Callback, typename... Arguments>
auto in_default_domain(Arguments... arguments) {
    return Callback(default_domain, arguments...);
}

using Row = std::pair<unsigned, void*>;

template <typename Function>
Row row(unsigned index, Function* callback) {
    return {index, reinterpret_cast<void*>(callback)};
}

bool fill_in(const CallbackTables& tables, int module, std::span<const Row> rows) {
    void*** places = nullptr;
    unsigned last = 0;
    if (tables.of_module(module, &places, &last) == 0 || places == nullptr) {
        return false;
    }
    for (const auto& [index, callback] : rows) {
        if (index <= last && places[index] != nullptr) {
            *places[index] = callback;
        }
    }
    return true;
}

}  // namespace

bool follow_ranges(ExportTables tables, const std::string& name) {
    constexpr std::uint32_t callbacks_id = 1;
    constexpr int core_module = 1;
    constexpr int domains_module = 5;
    const auto* callbacks = static_cast<const CallbackTables*>(tables(callbacks_id));
    if (callbacks == nullptr || callbacks->size < sizeof(CallbackTables)) {
        return false;
    }
    auto kept = std::make_unique<const std::string>(name);
    if (const std::string* none = nullptr; request_name.compare_exchange_strong(none, kept.get())) {
        std::ignore = kept.release();
    }
    const std::array in_domains{row(2, &start_in<EventAttributes>), row(3, &end_in),
                                row(4, &push_in<EventAttributes>),  row(5, &pop_in),
                                row(10, &register_string<char>),    row(11, &register_string<wchar_t>),
                                row(12, &create_domain<char>),      row(13, &create_domain<wchar_t>)};
    const std::array core{row(4, &in_default_domain<start_in<EventAttributes>, const EventAttributes*>),
                          row(5, &in_default_domain<start_in<char>, const char*>),
                          row(6, &in_default_domain<start_in<wchar_t>, const wchar_t*>),
                          row(7, &in_default_domain<end_in, std::uint64_t>),
                          row(8, &in_default_domain<push_in<EventAttributes>, const EventAttributes*>),
                          row(9, &in_default_domain<push_in<char>, const char*>),
                          row(10, &in_default_domain<push_in<wchar_t>, const wchar_t*>),
                          row(11, &in_default_domain<pop_in>)};
    fill_in(*callbacks, domains_module, in_domains);
    return fill_in(*callbacks, core_module, core);
}

}  // namespace deft::nvtx
