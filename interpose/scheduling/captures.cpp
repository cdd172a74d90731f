#include "interpose/scheduling/captures.hpp"

#include <algorithm>
#include <vector>

#include "interpose/driver/api.hpp"
#include "support/locked.hpp"
#include "support/per_process.hpp"

namespace deft::scheduling {
namespace {

struct Capture {
    CUstream origin = nullptr;
    CUcontext context = nullptr;
};

template <typename Edit>
void edit_captures(Edit edit) {
    per_process<Locked<std::vector<Capture>>>().with([&edit](auto& captures) {
        edit(captures);
        open_captures.store(captures.size());
    });
}

}  // namespace

void add_capture(CUstream origin) {
    Capture capture{origin};
    if (driver::runs_work(origin)) {
        driver::stream_context(origin, &capture.context);
    }
    edit_captures([&capture](auto& captures) { captures.push_back(capture); });
}

void drop_capture(CUstream origin) {
    // One only, and the latest: per-thread streams share a handle, and a second begin fails.
    edit_captures([origin](auto& captures) {
        const auto found = std::find_if(captures.rbegin(), captures.rend(),
                                        [origin](const Capture& each) { return each.origin == origin; });
        if (found != captures.rend()) {
            captures.erase(std::next(found).base());
        }
    });
}

void drop_captures_in(CUcontext context) {
    edit_captures([context](auto& captures) {
        std::erase_if(captures, [context](const Capture& each) { return each.context == context; });
    });
}

}  // namespace deft::scheduling
