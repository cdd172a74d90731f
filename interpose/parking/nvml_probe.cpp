#include "interpose/parking/nvml_probe.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <nvml.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "interpose/driver/loader.hpp"
#include "interpose/runtime/call_counter.hpp"

namespace deft::parking {
namespace {

std::string path_of(const link_map* object) {
    std::array<char, PATH_MAX> path{};
    return object != nullptr && ::realpath(object->l_name, path.data()) != nullptr ? path.data() : "";
}

template <typename Function>
Function* function_in(void* library, const char* symbol) {
    void* const function = loader::find_quietly(library, symbol);
    if (function == nullptr) {
        ::_exit(1);
    }
    return reinterpret_cast<Function*>(function);
}

}  // namespace

NvmlProbe::NvmlProbe()
    : dynamic_loader_(path_of(loader::object_at(reinterpret_cast<void*>(::getauxval(AT_BASE))))),
      own_library_(path_of(loader::own_object())) {
    const link_map* const driver = loader::object_at(loader::driver_symbol("cuInit"));
    const std::string beside = driver != nullptr ? driver->l_name : "";
    const std::string nvml = beside.substr(0, beside.rfind('/') + 1) + "libnvidia-ml.so.1";
    // Moved above the standard streams, which the application may have closed and may use again.
    if (const int opened = ::open(nvml.c_str(), O_PATH | O_CLOEXEC); opened >= 0) {
        nvml_ = ::fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        ::close(opened);
        ::fstat(nvml_, &nvml_file_);
    }
}

/// The application may have closed the descriptor, and got its number for another file.
bool NvmlProbe::holds_nvml() const {
    struct stat now {};
    return ::fstat(nvml_, &now) == 0 && now.st_dev == nvml_file_.st_dev && now.st_ino == nvml_file_.st_ino;
}

std::optional<std::uint64_t> NvmlProbe::free_memory(const std::string& uuid) const {
    try {
        const std::string nvml =
            holds_nvml() ? fmt::format("/proc/{}/fd/{}", ::getpid(), nvml_) : "libnvidia-ml.so.1";
        const std::string output = dynamic_loader_.output({own_library_, nvml, uuid});
        std::uint64_t bytes = 0;
        const auto [end, error] = std::from_chars(output.data(), output.data() + output.size(), bytes);
        return error == std::errc() && std::string_view(end) == "\n" ? std::optional(bytes) : std::nullopt;
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

/// The library's entry point, for `ld.so libdeft.so NVML UUID`. It prints the free bytes. The library's
/// constructors have not run, so it keeps to C.
extern "C"
    [[noreturn, gnu::used]]
#if defined(__x86_64__)
    [[gnu::force_align_arg_pointer]]  // No call has put a return address on the stack.
#endif
    void
    deft_print_free_memory() {
    std::array<char, std::size_t{3} * PATH_MAX> command{};
    const ssize_t size =
        ::read(::open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC), command.data(), command.size() - 1);
    const char* library = "";
    const char* uuid = "";
    for (const char* word = command.data(); word - command.data() < size; word += std::strlen(word) + 1) {
        library = uuid;
        uuid = word;
    }
    // NVML may look the driver up, which would reach this library's hooks.
    runtime::call_counting.store(runtime::Counting::off);
    ::setenv("DEFT_MODE", "off", 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
    void* const nvml = ::dlopen(library, RTLD_LAZY);
    nvmlDevice_t device = nullptr;
    nvmlMemory_t memory{};
    if (nvml == nullptr || function_in<decltype(nvmlInit_v2)>(nvml, "nvmlInit_v2")() != NVML_SUCCESS ||
        function_in<decltype(nvmlDeviceGetHandleByUUID)>(nvml, "nvmlDeviceGetHandleByUUID")(uuid, &device) !=
            NVML_SUCCESS ||
        function_in<decltype(nvmlDeviceGetMemoryInfo)>(nvml, "nvmlDeviceGetMemoryInfo")(device, &memory) !=
            NVML_SUCCESS) {
        ::_exit(1);
    }
    ::dprintf(STDOUT_FILENO, "%llu\n", memory.free);
    ::_exit(0);
}

}  // namespace deft::parking
