#include "predictor/requests.hpp"

#include <numeric>

#include "tests/unit/catch.hpp"

namespace deft::predictor {
namespace {

using Tokens = std::vector<std::uint64_t>;

constexpr std::uint64_t after_wait = 1000;

Tokens operator+(Tokens first, const Tokens& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Tokens operator*(const Tokens& part, int times) {
    Tokens all;
    for (int i = 0; i < times; ++i) {
        all.insert(all.end(), part.begin(), part.end());
    }
    return all;
}

/// The launches in a request, or 0 if none is found.
double request_length(const Tokens& tokens) {
    const auto found = find_requests(tokens, 4096);
    return found ? static_cast<double>(found->end - found->begin) / found->count : 0;
}

/// 35 launches: blocks of layers of kernels.
Tokens network() {
    return Tokens{after_wait + 1, 2} + (Tokens{3, 4} * 3 + Tokens{5, 6}) * 4 + Tokens{7};
}

TEST_CASE("No request is found in launches that do not come round twice") {
    Tokens distinct(500);
    std::iota(distinct.begin(), distinct.end(), 0);
    CHECK(request_length({}) == 0);
    CHECK(request_length({1}) == 0);
    CHECK(request_length(distinct) == 0);
    CHECK(request_length(distinct * 2) == 0);
    CHECK(request_length(distinct * 3) == 500);
    CHECK(request_length(distinct + Tokens{1, 2} * 10) == 0);
}

TEST_CASE("The request is the outermost repetition, wherever the recording starts and ends") {
    const Tokens all = network() * 5;
    for (std::ptrdiff_t cut = 0; cut < 35; ++cut) {
        CAPTURE(cut);
        CHECK(request_length({all.begin() + cut, all.end() - cut / 2}) == 35);
    }
}

TEST_CASE("Waits mark a request of identical kernels, but do not split one that has several") {
    CHECK(request_length((Tokens{after_wait + 1} + Tokens{1} * 19) * 4) == 20);
    CHECK(request_length((network() + Tokens{after_wait + 8, 9} * 6 + Tokens{10}) * 4) == 48);
}

TEST_CASE("Requests may vary in length with their data") {
    Tokens tokens;
    for (const int boxes : {3, 7, 2, 6, 5}) {
        tokens = tokens + network() + Tokens{8} * boxes;
    }
    CHECK(request_length(tokens) == Approx(40).margin(1));
}

TEST_CASE("After a change of workload only the new requests count") {
    const Tokens before = network() * 4;
    const Tokens tokens = before + (Tokens{after_wait + 20} + Tokens{21, 22} * 6) * 12;
    CHECK(request_length(tokens) == 13);
    CHECK(find_requests(tokens, 4096).value_or(RequestSpan{}).begin >= before.size());
}

TEST_CASE("The latest requests are taken, up to the limit but at least one") {
    const Tokens tokens = network() * 10;
    const auto [limit, count] = GENERATE(table<std::size_t, std::uint32_t>({{1, 1}, {110, 3}, {250, 7}}));
    const RequestSpan found = find_requests(tokens, limit).value_or(RequestSpan{});
    CHECK(found.count == count);
    CHECK(found.end - found.begin == 35 * found.count);
    CHECK(found.end >= tokens.size() - 35);
}

}  // namespace
}  // namespace deft::predictor
