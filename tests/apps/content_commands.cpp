// What is in device memory, and who may reach it.
#include <unistd.h>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

CUdeviceptr id_in(const Request& request) {
    return request.get("id", CUdeviceptr{0});
}

std::vector<std::uint64_t> pattern_for(const Request& request) {
    std::vector<std::uint64_t> words(request.get("bytes", std::size_t{0}) / sizeof(std::uint64_t));
    std::uint64_t value = request.get("seed", std::uint64_t{1}) << 40U;
    for (std::uint64_t *word = words.data(), *end = word + words.size(); word != end; ++word) {
        *word = ++value;
    }
    return words;
}

Json write_pattern(const Request& request) {
    const std::vector<std::uint64_t> words = pattern_for(request);
    request.use();
    request.cuda().cuMemcpyHtoD_v2(id_in(request), words.data(), words.size() * sizeof(std::uint64_t));
    request.cuda().cuCtxSynchronize();
    return {};
}

Json check_pattern(const Request& request) {
    const std::vector<std::uint64_t> expected = pattern_for(request);
    std::vector<std::uint64_t> found(expected.size());
    request.use();
    request.cuda().cuMemcpyDtoH_v2(found.data(), id_in(request), found.size() * sizeof(std::uint64_t));
    std::size_t wrong = 0;
    for (std::size_t index = 0, end = found == expected ? 0 : found.size(); index < end; ++index) {
        wrong += found[index] != expected[index] ? 1 : 0;
    }
    return {{"wrong", wrong}};
}

Json fold(const Request& request) {
    const auto count = request.get("count", std::uint64_t{1});
    const auto sync_every = request.get("sync_every", std::uint64_t{0});
    for (std::uint64_t token = 1; count != 0 ? token <= count : !request.gpu().stop_serving.exchange(false);
         ++token) {
        launch_kernel(request, "spin", {request.get("us", std::uint64_t{0}), id_in(request), token});
        if (sync_every != 0 && token % sync_every == 0) {
            synchronize(request);
        }
    }
    return {};
}

Json read_fold(const Request& request) {
    std::array<std::uint64_t, 2> words{};
    request.use();
    request.cuda().cuCtxSynchronize();
    request.cuda().cuMemcpyDtoH_v2(words.data(), id_in(request), sizeof words);
    return {{"completed", words[0]}, {"checksum", words[1]}};
}

Json set_access(const Request& request) {
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, {request.device()}},
                                 request.get("flags", CU_MEM_ACCESS_FLAGS_PROT_READWRITE)};
    request.cuda().cuMemSetAccess(id_in(request), request.get("bytes", std::size_t{0}), &access,
                                  std::size_t{1});
    return {};
}

Json get_access(const Request& request) {
    const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, {request.device()}};
    unsigned long long flags = 0;
    request.cuda().cuMemGetAccess(&flags, &location, id_in(request));
    return {{"flags", flags}};
}

Json address_range(const Request& request) {
    CUdeviceptr start = 0;
    std::size_t bytes = 0;
    request.use();
    request.cuda().cuMemGetAddressRange_v2(&start, &bytes, id_in(request));
    return {{"start", start}, {"bytes", bytes}};
}

/// Drivers differ in whether they take it for virtual memory, and the libraries that set it go on either way.
Json register_with_card(const Request& request) {
    const unsigned on = 1;
    request.use();
    request.cuda().cuPointerSetAttribute.unchecked(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, id_in(request));
    return {};
}

Json export_handle(const Request& request) {
    int descriptor = -1;
    request.cuda().cuMemExportToShareableHandle(&descriptor, id_in(request),
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0ULL);
    ::close(descriptor);
    return {};
}

Json enable_peer(const Request& request) {
    request.use();
    request.cuda().cuCtxEnablePeerAccess(Request::gpu_at(request.get("peer", 0)).objects.context, 0U);
    return {};
}

}  // namespace

Commands content_commands() {
    return {{"write_pattern", write_pattern},
            {"check_pattern", check_pattern},
            {"fold", fold},
            {"read_fold", read_fold},
            {"set_access", set_access},
            {"get_access", get_access},
            {"address_range", address_range},
            {"register_with_card", register_with_card},
            {"export_handle", export_handle},
            {"enable_peer", enable_peer}};
}

}  // namespace deft::apps
