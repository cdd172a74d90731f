// Events in Chrome's JSON trace format, which Perfetto opens. docs/monitoring.md describes the file.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace deft::scheduler {

/// The format allows the array to stay open, so every line leaves a file that can be read.
inline constexpr std::string_view header = R"([{"ph":"M","pid":0,"name":"deft_trace","args":{"version":1}})"
                                           "\n";

/// The PID, made distinct from those in other PID namespaces.
std::uint32_t process_number(std::uint32_t pid, std::uint64_t pid_namespace);

std::string process_label(std::uint32_t process, std::string_view name);

/// One row of the timeline, with spans of one name. Each method adds its lines to `out`.
class Lane {
public:
    Lane(std::uint32_t process, std::uint32_t number, std::string_view span_name)
        : process_(process), number_(number), span_name_(span_name) {}

    void label(std::string& out, std::string_view name) const;
    /// `details` and `values` are the members of a JSON object.
    void mark(std::string& out, std::string_view name, std::chrono::nanoseconds time,
              std::string_view details = {}) const;
    void count(std::string& out, std::string_view name, std::chrono::nanoseconds time,
               std::string_view values) const;

    /// Spans come in order, and one that would overlap the last is cut.
    void add(std::string& out, std::chrono::nanoseconds start, std::chrono::nanoseconds end);

    /// Shows a span that is under way, so that a kill does not lose it. The next add() gives its end.
    void open(std::string& out, std::chrono::nanoseconds start);
    void close(std::string& out, std::chrono::nanoseconds end);
    /// Repeats the start of a span that is under way, for a new file that will get its end.
    void repeat_start(std::string& out) const;

    [[nodiscard]] bool is_open() const { return open_; }
    /// The time of its latest event.
    [[nodiscard]] std::chrono::nanoseconds reached() const { return reached_; }

private:
    void event(std::string& out, char phase, std::string_view name, std::chrono::nanoseconds time,
               std::string_view more = {}) const;

    std::uint32_t process_;
    std::uint32_t number_;
    std::string_view span_name_;
    std::chrono::nanoseconds reached_{0};
    bool open_ = false;
};

}  // namespace deft::scheduler
