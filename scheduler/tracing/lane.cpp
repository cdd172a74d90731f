#include "scheduler/tracing/lane.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "support/text.hpp"

namespace deft::scheduler {
namespace {

using std::chrono::nanoseconds;

std::string micros_text(nanoseconds time) {
    return fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000);
}

std::string label_line(std::string_view kind, std::uint32_t process, std::uint32_t lane,
                       std::string_view name) {
    return fmt::format(R"(,{{"ph":"M","pid":{},"tid":{},"name":"{}_name","args":{{"name":{}}}}})"
                       "\n",
                       process, lane, kind, in_quotes(name));
}

}  // namespace

std::uint32_t process_number(std::uint32_t pid, std::uint64_t pid_namespace) {
    constexpr std::uint64_t host = 0xeffffffc;  // Fixed in the kernel.
    constexpr std::uint32_t above_any_pid = 10'000'000;
    constexpr std::uint64_t within_31_bits = 211;
    const auto container = static_cast<std::uint32_t>(pid_namespace % within_31_bits + 1);
    return pid_namespace == host || pid_namespace == 0 ? pid : container * above_any_pid + pid;
}

std::string process_label(std::uint32_t process, std::string_view name) {
    return label_line("process", process, 0, name);
}

void Lane::label(std::string& out, std::string_view name) const {
    out += label_line("thread", process_, number_, name);
}

void Lane::event(std::string& out, char phase, std::string_view name, nanoseconds time,
                 std::string_view more) const {
    out += fmt::format(R"(,{{"ph":"{}","pid":{},"tid":{},"name":"{}","ts":{}{}}})"
                       "\n",
                       phase, process_, number_, name, micros_text(time), more);
}

void Lane::mark(std::string& out, std::string_view name, nanoseconds time, std::string_view details) const {
    event(out, 'i', name, std::max(time, reached_),
          details.empty() ? R"(,"s":"t")" : fmt::format(R"(,"s":"t","args":{{{}}})", details));
}

void Lane::count(std::string& out, std::string_view name, nanoseconds time, std::string_view values) const {
    event(out, 'C', name, time, fmt::format(R"(,"args":{{{}}})", values));
}

void Lane::add(std::string& out, nanoseconds start, nanoseconds end) {
    if (open_) {
        close(out, end);
        return;
    }
    start = std::max(start, reached_);
    reached_ = std::max(start, end);
    event(out, 'X', span_name_, start, R"(,"dur":)" + micros_text(reached_ - start));
}

void Lane::open(std::string& out, nanoseconds start) {
    if (!std::exchange(open_, true)) {
        reached_ = std::max(start, reached_);
        event(out, 'B', span_name_, reached_);
    }
}

void Lane::repeat_start(std::string& out) const {
    if (open_) {
        event(out, 'B', span_name_, reached_);
    }
}

void Lane::close(std::string& out, nanoseconds end) {
    if (std::exchange(open_, false)) {
        reached_ = std::max(end, reached_);
        event(out, 'E', span_name_, reached_);
    }
}

}  // namespace deft::scheduler
