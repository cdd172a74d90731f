// Learns early that the process is exiting, so that its clean-up does not wait for room on the GPU.
#pragma once

namespace deft::parking {

class ExitWatch {
public:
    /// Takes the loader's lock.
    ExitWatch();

    /// Call at each checkpoint. Exit handlers run newest first, so Deft's must be newer than the
    /// application's.
    void renew();

    [[nodiscard]] bool process_is_exiting() const;

    /// For the destructors of thread-local objects, which exit() runs before any handler. It walks the stack.
    [[nodiscard]] bool called_from_exit() const;

private:
    void* exit_function_;
    int (*python_is_finalizing_)();  ///< Null outside Python, which destroys its objects before it calls
                                     ///< exit().
    unsigned renewals_ = 0;
};

}  // namespace deft::parking
