#include "predictor/kernel_profile.hpp"

#include <algorithm>

namespace deft::predictor {

constexpr auto relaxed = std::memory_order_relaxed;

const KernelProfile::Entry* KernelProfile::find(WorkKey key) const {
    const Entry* set = &entries_[first_way(key)];
    const Entry* found =
        std::find_if(set, set + ways, [key](const Entry& entry) { return entry.key.load(relaxed) == key; });
    return found == set + ways ? nullptr : found;
}

KernelProfile::Entry& KernelProfile::find_or_evict(WorkKey key) {
    Entry* set = &entries_[first_way(key)];
    // Ways fill in order and never empty, so an unused one comes after every used one.
    Entry* entry = std::find_if(set, set + ways, [key](const Entry& candidate) {
        return candidate.key.load(relaxed) == key || candidate.key.load(relaxed) == 0;
    });
    if (entry == set + ways) {
        entry = set + evictions_++ % ways;
    }
    if (entry->key.load(relaxed) != key) {
        entry->duration_ns.store(0, relaxed);
        entry->requested.store(0, relaxed);
        entry->next_sample = 0;
        entry->samples_ns = {};
        entry->key.store(key, relaxed);
    }
    return *entry;
}

KernelProfile::Estimate KernelProfile::estimate(WorkKey key) const {
    Estimate result;
    if (const Entry* entry = find(key)) {
        if (const std::uint32_t duration = entry->duration_ns.load(relaxed); duration != 0) {
            result.duration = std::chrono::nanoseconds(duration);
        }
        result.needs_samples = entry->requested.load(relaxed) < samples_kept;
    }
    return result;
}

void KernelProfile::expect_sample(WorkKey key) {
    Entry& entry = find_or_evict(key);
    if (entry.requested.load(relaxed) < samples_kept) {
        entry.requested.fetch_add(1, relaxed);
    }
}

void KernelProfile::add_sample(WorkKey key, std::chrono::nanoseconds duration) {
    Entry& entry = find_or_evict(key);
    entry.samples_ns[entry.next_sample] =
        static_cast<std::uint32_t>(std::clamp<std::int64_t>(duration.count(), 1, UINT32_MAX));
    entry.next_sample = static_cast<std::uint8_t>((entry.next_sample + 1U) % samples_kept);

    // The lower median: another process's time slice, or a module loading, only ever lengthens a sample.
    auto sorted = entry.samples_ns;
    std::sort(sorted.begin(), sorted.end());
    const auto missing = static_cast<std::size_t>(std::count(sorted.begin(), sorted.end(), 0U));
    entry.duration_ns.store(sorted[missing + (samples_kept - missing - 1) / 2], relaxed);
}

}  // namespace deft::predictor
