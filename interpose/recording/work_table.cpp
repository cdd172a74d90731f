#include "interpose/recording/work_table.hpp"

#include <algorithm>
#include <span>

#include "predictor/kernel_profile.hpp"

namespace deft::recording {
namespace {

using namespace std::chrono_literals;

/// A sample costs some tens of microseconds, so one in this much work costs about 1%.
constexpr nanoseconds sample_spacing = 3ms;
/// For work that has no estimate yet.
constexpr nanoseconds least_work = 1us;
constexpr unsigned first_samples = 3;
constexpr nanoseconds new_work_spacing = 1ms;
constexpr nanoseconds new_work_burst = 4096 * new_work_spacing;

std::uint64_t hash_of(const WorkTable::Key& key) {
    const auto place = predictor::combine(key.gpu * 2U + (key.is_copy ? 1U : 0U), 1);
    return predictor::combine(predictor::combine(place, reinterpret_cast<std::uintptr_t>(key.function)),
                              key.shape);
}

}  // namespace

void WorkTally::add_rough_sample(nanoseconds time) {
    latest[samples_taken++ % latest.size()] = time;
    auto sorted = latest;
    const std::span taken(sorted.data(), std::min(samples_taken, sorted.size()));
    const auto middle = taken.begin() + (std::ssize(taken) - 1) / 2;
    std::nth_element(taken.begin(), middle, taken.end());
    record->rough_time = *middle;
}

WorkTally& WorkTable::tally_for(const Key& key) {
    constexpr std::size_t capacity = decltype(report::Recording::work)::capacity;
    constexpr std::size_t kept_for_the_rest = 2 * decltype(report::Recording::gpus)::capacity;
    const std::array<std::pair<Key, std::size_t>, 3> choices{
        {{key, capacity / 4 * 3},
         {{key.gpu, key.is_copy, key.function}, capacity - kept_for_the_rest},
         {{key.gpu, key.is_copy}, capacity}}};
    const auto& [chosen, limit] = *std::find_if(choices.begin(), choices.end() - 1, [&](const auto& choice) {
        return tallies_.size() < choice.second || tallies_.contains(hash_of(choice.first));
    });
    WorkTally& tally = tallies_[hash_of(chosen)];
    if (tally.record == nullptr) {
        tally.record = &recording_.work.items.at(recording_.work.used++);
        tally.record->gpu = key.gpu;
        tally.record->is_copy = key.is_copy ? 1 : 0;
        tally.record->name.assign("other kernels");
        tally.named = limit == capacity;
    }
    return tally;
}

bool WorkTable::sample_is_due(WorkTally& tally, nanoseconds estimate, nanoseconds now) {
    tally.until_sample -= std::max(estimate, least_work);
    const bool affordable = new_work_paid_until_ < now + new_work_burst;
    if (tally.samples_begun < first_samples) {
        if (!affordable) {
            return false;
        }
        new_work_paid_until_ = std::max(new_work_paid_until_, now) + new_work_spacing;
        ++tally.samples_begun;
    } else if (tally.until_sample > 0ns) {
        return false;
    }
    // At random, since a fixed spacing could keep step with a loop whose launches differ.
    tally.until_sample = nanoseconds(random_() % (2 * sample_spacing.count()));
    return true;
}

}  // namespace deft::recording
