#include "shm/table/request_log.hpp"

#include <future>
#include <memory>

#include "tests/unit/catch.hpp"

namespace deft::shm {
namespace {

/// Every field follows from the number, so that a mix of two shows.
RequestRecord numbered_request(std::uint64_t number) {
    const std::chrono::microseconds time(number);
    return {std::chrono::hours(24 * 365) + time,      5 * time,       4 * time, 3 * time, 2 * time,
            static_cast<std::uint32_t>(number % 100), number % 2 == 1};
}

TEST_CASE("A reader of the request log gets each request once, or is told how many it has lost") {
    const auto log = std::make_unique<RequestLog>();
    for (std::uint64_t number = 0; number < 300; ++number) {
        log->add(numbered_request(number));
    }
    CHECK(log->read(298).requests == std::vector{numbered_request(298), numbered_request(299)});
    CHECK(log->read(300).requests.empty());
    const RecentRequests late = log->read(4);
    CHECK((late.count == 300 && late.lost == 40 && late.requests.size() == RequestLog::capacity));
    log->clear();
    log->add(numbered_request(7));
    CHECK(log->read(300).requests == std::vector{numbered_request(7)});
}

TEST_CASE("A reader of the request log never gets an entry that is being overwritten") {
    constexpr std::uint64_t total = 200'000;
    const auto log = std::make_unique<RequestLog>();
    const auto writer = std::async(std::launch::async, [&] {
        for (std::uint64_t number = 0; number < total; ++number) {
            log->add(numbered_request(number));
        }
    });
    std::uint64_t wrong = 0;
    for (std::uint64_t next = 0; next < total;) {
        const RecentRequests recent = log->read(next);
        next += recent.lost;
        for (const RequestRecord& request : recent.requests) {
            wrong += request != numbered_request(next++) ? 1 : 0;
        }
        wrong += next != recent.count ? 1 : 0;
    }
    writer.wait();
    CHECK(wrong == 0);
}

}  // namespace
}  // namespace deft::shm
