#include <fmt/format.h>

#include <charconv>
#include <clocale>
#include <cmath>

#define JSON_NO_IO
#include <nlohmann/json.hpp>

#include "predictor/profile_file_format.hpp"

namespace deft::predictor::file_format {
namespace {

using Json = nlohmann::json;
using std::chrono::nanoseconds;

/// The parser converts numbers in the thread's locale, which is the application's to choose.
class PlainLocale {
public:
    PlainLocale() : plain_(newlocale(LC_ALL_MASK, "C", nullptr)), previous_(uselocale(plain_)) {}
    PlainLocale(const PlainLocale&) = delete;
    PlainLocale& operator=(const PlainLocale&) = delete;
    ~PlainLocale() {
        uselocale(previous_);
        std::localeconv();  // Refills the process-wide buffer that the parser's own call overwrote.
        if (plain_ != nullptr) {
            freelocale(plain_);
        }
    }

private:
    locale_t plain_;
    locale_t previous_;
};

/// A first pass that builds nothing, so that no file can make the tree huge or deep.
class ShapeCheck final : public nlohmann::json_sax<Json> {
public:
    explicit ShapeCheck(std::string_view text) : text_(text) {}

    bool null() override { return count(); }
    bool boolean(bool /*value*/) override { return count(); }
    bool number_integer(number_integer_t /*value*/) override { return count(); }
    bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
    bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
    bool string(string_t& /*value*/) override { return count(); }
    bool binary(binary_t& /*value*/) override { return count(); }
    bool key(string_t& /*value*/) override { return count(); }
    bool start_object(std::size_t /*size*/) override { return nest(1) && count(); }
    bool start_array(std::size_t /*size*/) override { return nest(1) && count(); }
    bool end_object() override { return nest(-1); }
    bool end_array() override { return nest(-1); }

    bool parse_error(std::size_t position, const std::string& /*token*/,
                     const Json::exception& error) override {
        constexpr int number_overflow = 406;
        if (error.id == number_overflow) {
            throw std::runtime_error(fmt::format("the number before byte {} is out of range", position));
        }
        if (position > text_.size() && depth_ > 0) {
            throw std::runtime_error(fmt::format("it is truncated after {} bytes", text_.size()));
        }
        const std::string_view before = text_.substr(0, position);
        throw std::runtime_error(fmt::format("it is not JSON (line {}, byte {})",
                                             std::count(before.begin(), before.end(), '\n') + 1, position));
    }

private:
    bool count() {
        constexpr std::size_t most_values = 10 * most_rows;  // A launch, a name and a kernel make nine.
        if (++values_ > most_values) {
            throw std::runtime_error(fmt::format("it has more than {} values", most_values));
        }
        return true;
    }

    bool nest(int step) {
        constexpr int deepest = 32;
        depth_ += step;
        if (depth_ > deepest) {
            throw std::runtime_error(fmt::format("it is nested more than {} levels deep", deepest));
        }
        return true;
    }

    std::string_view text_;
    std::size_t values_ = 0;
    int depth_ = 0;
};

Json parse(std::string_view text) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
        throw std::runtime_error("it is in UTF-16, not UTF-8");
    }
    if (text.find_first_not_of(" \t\r\n\xef\xbb\xbf") == std::string_view::npos) {
        throw std::runtime_error("it is empty");
    }
    const PlainLocale locale;
    ShapeCheck check(text);
    Json::sax_parse(text, &check);
    return Json::parse(text);
}

template <typename Number>
bool parse_hex(std::string_view digits, Number& number) {
    const char* const end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, number, 16);
    return error == std::errc{} && stop == end;
}

/// A value and its place in the file, such as workload.launches[3][0], for messages.
class Field {
public:
    Field(const Json& value, std::string place) : value_(value), place_(std::move(place)) {}

    Field member(const char* key) const {
        require(value_.is_object(), "an object");
        std::string place = place_.empty() ? key : place_ + '.' + key;
        const auto found = value_.find(key);
        if (found == value_.end()) {
            throw std::runtime_error(place + " is missing");
        }
        return {*found, std::move(place)};
    }

    bool has(const char* key) const { return value_.contains(key); }

    std::size_t size() const {
        if (!value_.is_array() || value_.size() > most_rows) {
            refuse(fmt::format("an array of at most {} items", most_rows));
        }
        return value_.size();
    }

    Field item(std::size_t index) const {
        std::string place = fmt::format("{}[{}]", place_, index);
        if (index >= size()) {
            throw std::runtime_error(place + " is missing");
        }
        return {value_[index], std::move(place)};
    }

    double number(double most) const {
        if (!within(0, most)) {
            refuse(fmt::format("a number from 0 to {}", most));
        }
        return value_.get<double>();
    }

    /// Also takes 2700.0 and 2.7e3, as other tools rewrite 2700. Every limit is exact in a double.
    template <typename Whole>
    Whole whole(Whole least, Whole most) const {
        if (!within(static_cast<double>(least), static_cast<double>(most)) ||
            std::trunc(value_.get<double>()) != value_.get<double>()) {
            refuse(fmt::format("a whole number from {} to {}", least, most));
        }
        return static_cast<Whole>(value_.get<double>());
    }

    nanoseconds time(nanoseconds most) const { return nanoseconds(whole<std::int64_t>(0, most.count())); }

    bool flag() const {
        require(value_.is_boolean(), "true or false");
        return value_.get<bool>();
    }

    /// With each \xNN turned back into its byte.
    std::string text() const {
        require(value_.is_string(), "a string");
        std::string bytes;
        for (std::string_view rest = value_.get_ref<const std::string&>(); !rest.empty();) {
            unsigned char byte = 0;
            const bool escape =
                rest.size() >= 4 && rest.starts_with("\\x") && parse_hex(rest.substr(2, 2), byte);
            bytes += escape ? static_cast<char>(byte) : rest.front();
            rest.remove_prefix(escape ? 4 : 1);
        }
        return bytes;
    }

    void require(bool holds, std::string_view wanted) const {
        if (!holds) {
            refuse(wanted);
        }
    }

private:
    bool within(double least, double most) const {
        return value_.is_number() && value_.get<double>() >= least && value_.get<double>() <= most;
    }

    [[noreturn]] void refuse(std::string_view wanted) const {
        const std::string found = value_.is_number() ? fmt::format(", not {}", value_.get<double>()) : "";
        throw std::runtime_error(fmt::format("{} must be {}{}", place_, wanted, found));
    }

    const Json& value_;
    std::string place_;
};

void check_format(const Json& root) {
    const auto format = root.find("format");
    if (format == root.end() || !format->is_string() || format->get_ref<const std::string&>() != tag) {
        throw std::runtime_error(
            fmt::format(R"(it is JSON but no Deft profile (it lacks "format": "{}"))", tag));
    }
    const int version = Field(root, "").member("version").whole(1, INT32_MAX);
    if (version > profile_version) {
        throw NewerVersion(fmt::format("it has the newer format version {}, and this Deft reads up to {}",
                                       version, profile_version));
    }
}

PointKind read_kind(const Field& field) {
    const std::string mode = field.text();
    field.require(mode == "gate" || mode == "sync", R"("gate" or "sync")");
    return mode == "sync" ? PointKind::sync : PointKind::gate;
}

Deadline read_slo(const Field& field) {
    const Field factor = field.member("factor");
    const Deadline slo{field.member("time_ns").time(Deadline::longest),
                       factor.number(Deadline::largest_factor)};
    factor.require(slo.factor == 0 || slo.factor >= 1, "0 or at least 1");
    return slo;
}

PointCosts read_costs(const Field& field) {
    return {field.member("gate_gpu_ns").time(longest_point), field.member("gate_host_ns").time(longest_point),
            field.member("sync_ns").time(longest_point)};
}

Traffic read_traffic(const Field& field) {
    Traffic traffic;
    traffic.rate_hz = field.member("rate_hz").number(highest_rate_hz);
    traffic.latency = field.member("latency_ns").time(longest_request);
    traffic.switch_cost = field.member("switch_ns").time(longest_request);
    traffic.switch_measured = field.member("switch_measured").flag();
    if (const nanoseconds deadline = field.member("deadline_ns").time(longest_request);
        deadline.count() > 0) {
        traffic.deadline = deadline;
    }
    traffic.trust = field.member("trust").number(1);
    if (field.has("bursts")) {
        traffic.bursts = field.member("bursts").whole<std::uint32_t>(1, most_bursts);
    }
    if (field.has("taken_ns")) {
        traffic.taken = field.member("taken_ns").time(longest_request);
    }
    return traffic;
}

Launch read_launch(const Field& row, std::size_t name_count) {
    const auto name = row.item(2).whole<std::uint32_t>(0, UINT32_MAX);
    row.item(2).require(name < name_count, "an index into workload.names");
    const unsigned flags = row.item(3).whole(0U, after_wait_flag | graph_flag | graph_node_flag);
    return {
        row.item(0).time(longest_launch), row.item(1).time(longest_launch), name,
        (flags & after_wait_flag) != 0,   (flags & graph_flag) != 0,        (flags & graph_node_flag) != 0};
}

std::pair<WorkKey, nanoseconds> read_kernel(const Field& row) {
    WorkKey key = 0;
    row.item(0).require(parse_hex(row.item(0).text(), key), "a key of up to 16 hex digits");
    return {key, row.item(1).time(longest_launch)};
}

template <typename Read>
auto read_array(const Field& field, Read read_item) {
    std::vector<decltype(read_item(field))> items;
    items.reserve(field.size());
    for (std::size_t index = 0; index < field.size(); ++index) {
        items.push_back(read_item(field.item(index)));
    }
    return items;
}

Workload read_workload(const Field& field) {
    Workload workload;
    workload.requests = field.member("requests").whole<std::uint32_t>(1, UINT32_MAX);
    workload.names = read_array(field.member("names"), [](const Field& name) { return name.text(); });
    workload.launches = read_array(field.member("launches"),
                                   [&](const Field& row) { return read_launch(row, workload.names.size()); });
    return workload;
}

}  // namespace

Profile read(std::string_view text) {
    const Json tree = parse(text);
    check_format(tree);
    const Field root(tree, "");
    Profile profile;
    profile.name = root.member("name").text();
    profile.gpu_model = root.member("gpu_model").text();
    profile.priority = root.member("priority").whole(0, 100);
    profile.kind = read_kind(root.member("mode"));
    profile.slo = read_slo(root.member("slo"));
    profile.costs = read_costs(root.member("costs"));
    profile.traffic = read_traffic(root.member("demand"));
    profile.workload = read_workload(root.member("workload"));
    profile.kernels = read_array(root.member("kernels"), read_kernel);
    return profile;
}

}  // namespace deft::predictor::file_format
