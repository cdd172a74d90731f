#include "predictor/kernel_profile.hpp"

#include <set>

#include <memory>

#include "predictor/key_sequence.hpp"
#include "tests/unit/catch.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

struct Profiled {
    /// Launches a kernel until the profile wants no more samples of it, and gives how many it took.
    int learn(std::uint64_t kernel, nanoseconds duration) {
        int samples = 0;
        for (; samples < 100 && estimate(kernel).needs_samples; ++samples) {
            sample(kernel, duration);
        }
        return samples;
    }
    void sample(std::uint64_t kernel, nanoseconds duration) {
        profile->expect_sample(combine(0, kernel));
        profile->add_sample(combine(0, kernel), duration);
    }
    [[nodiscard]] KernelProfile::Estimate estimate(std::uint64_t kernel) const {
        return profile->estimate(combine(0, kernel));
    }

    std::unique_ptr<KernelProfile> profile = std::make_unique<KernelProfile>();
};

TEST_CASE_METHOD(Profiled, "A kernel that is sometimes long is known for it, until that stops") {
    const auto long_runs = [this] { return profile->long_runs(combine(0, 1)); };
    learn(1, 100us);
    sample(1, 30ms);
    CHECK_FALSE(long_runs().has_value());
    for (int launch = 1; launch <= 200; ++launch) {
        sample(1, launch % 10 == 0 ? 12ms : 100us);
    }
    CHECK(estimate(1).duration == 100us);
    const auto found = long_runs().value_or(KernelProfile::LongRuns{});
    CHECK(found.duration == 12ms);
    CHECK(found.share == Approx(0.1).epsilon(0.1));
    for (int launch = 0; launch < 1000; ++launch) {
        sample(1, 100us);
    }
    CHECK_FALSE(long_runs().has_value());
}

TEST_CASE_METHOD(Profiled, "A kernel is unknown until timed, and a few samples are enough") {
    CHECK_FALSE(estimate(1).duration.has_value());
    CHECK(learn(1, 100us) <= 4);
    CHECK(estimate(1).duration == 100us);
    CHECK_FALSE(estimate(2).duration.has_value());
}

TEST_CASE_METHOD(Profiled, "A deep queue does not ask for one kernel's samples without end") {
    for (int queued = 0; queued < 4; ++queued) {
        profile->expect_sample(combine(0, 1));
    }
    CHECK_FALSE(estimate(1).needs_samples);
    CHECK_FALSE(estimate(1).duration.has_value());
}

TEST_CASE_METHOD(Profiled, "Samples that another process's time slice lengthened are ignored") {
    sample(1, 2200us);
    learn(1, 100us);
    CHECK(estimate(1).duration == 100us);
    for (int round = 0; round < 10; ++round) {
        sample(1, 2200us);
        CHECK(estimate(1).duration == 100us);
        learn(1, 100us);
    }
}

TEST_CASE_METHOD(Profiled, "One surprising sample is enough to follow a change, and to doubt other kernels") {
    for (std::uint64_t kernel = 1; kernel <= 50; ++kernel) {
        learn(kernel, 400us);
    }
    sample(1, 410us);
    CHECK_FALSE(estimate(1).needs_samples);
    const nanoseconds changed = GENERATE(as<nanoseconds>{}, 100us, 1600us);
    sample(1, changed);
    CHECK_FALSE(estimate(2).needs_samples);
    CHECK(learn(1, changed) <= 8);
    CHECK(estimate(1).duration == changed);
    CHECK(learn(2, changed) <= 8);
    CHECK(estimate(2).duration == changed);
}

TEST_CASE_METHOD(Profiled, "A saved duration is used at once, and replaced if it is wrong") {
    profile->seed(combine(0, 1), 100us);
    profile->seed(combine(0, 2), 100us);
    CHECK(estimate(1).duration == 100us);
    CHECK(learn(1, 100us) == 1);
    learn(2, 900us);
    CHECK(estimate(2).duration == 900us);
    CHECK(profile->durations().size() == 2);
}

TEST_CASE_METHOD(Profiled, "Wild samples are clamped") {
    learn(1, -5us);
    learn(2, 1h);
    CHECK(estimate(1).duration == 1ns);
    CHECK(estimate(2).duration > 4s);
}

TEST_CASE_METHOD(Profiled, "Endless new shapes push out old ones, and never lend them a duration") {
    constexpr std::uint64_t shapes = 20 * KernelProfile::capacity;
    for (std::uint64_t shape = 1; shape <= shapes; ++shape) {
        sample(shape, nanoseconds(shape));
    }
    std::size_t wrong = 0;
    std::size_t recent = 0;
    for (std::uint64_t shape = 1; shape <= shapes; ++shape) {
        if (const auto duration = estimate(shape).duration) {
            wrong += duration != nanoseconds(shape) ? 1 : 0;
            recent += shape > shapes - 1000 ? 1 : 0;
        }
    }
    CHECK(profile->durations().size() <= KernelProfile::capacity);
    CHECK(wrong == 0);
    CHECK(recent > 850);
}

TEST_CASE("One function and shape gets a key for each place in a model") {
    enum Function : WorkKey { norm = 1, add, fill, product, attention };
    KeySequence sequence;
    std::vector<WorkKey> products;
    for (int layer = 0; layer < 3; ++layer) {
        for (const Function function :
             {norm, fill, product, attention, fill, product, add, norm, fill, product, fill, product, add}) {
            const WorkKey key = sequence.next(combine(0, function), 0, false);
            if (function == product && layer > 0) {
                products.push_back(key);
            }
        }
    }
    CHECK(std::set(products.begin(), products.end()).size() == 4);
}

}  // namespace
}  // namespace deft::predictor
