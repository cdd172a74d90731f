#include "policy/catch_up.hpp"

#include <algorithm>
#include <utility>

namespace deft::policy {

CatchUp CatchUpRule::update(const Reading& reading) {
    const Reading last = std::exchange(last_, reading);
    if (reading.held_since != last.held_since) {
        spent_ = {};
        awaited_since_ = never;
    } else if (verdict_ != CatchUp::none) {
        spent_ += reading.now - last.now;
        if (!reading.in_collective && !reading.peer_in_collective) {
            failures_ = 0;
        } else if (spent_ >= longest && ++failures_ >= most_failures) {
            rest_until_ = reading.now + rest;
        }
    }
    const bool is_awaited = reading.peer_in_collective && !reading.in_collective;
    awaited_since_ = is_awaited ? std::min(awaited_since_, reading.now) : never;

    if (!reading.held_since || spent_ >= longest || reading.now < rest_until_) {
        verdict_ = CatchUp::none;
    } else if (reading.in_collective) {
        verdict_ = CatchUp::own_streams;
    } else {
        verdict_ = reading.now >= awaited_since_ + grace ? CatchUp::for_peer : CatchUp::none;
    }
    return verdict_;
}

}  // namespace deft::policy
