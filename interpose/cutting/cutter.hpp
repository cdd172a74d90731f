// Decides for each product whether it runs whole or in pieces, and runs it.
#pragma once

#include <functional>
#include <optional>

#include "interpose/cutting/call.hpp"

namespace deft::cutting {

/// Whether a more urgent process would gain from pieces just now. It costs a few loads.
bool is_wanted();

/// Takes the number of the GPU's multiprocessors. Empty for a product that is small, or in any doubt.
using Describe = std::function<std::optional<Call>(int)>;

/// `whole` is the application's own call. It is made unless all pieces have gone as they did in the check, so
/// the only error that this can return is that call's.
cublas::Status multiply(const Describe& describe, const std::function<cublas::Status()>& whole);

}  // namespace deft::cutting
