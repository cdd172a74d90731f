// Shares memory and events with a peer that has the priority in COMPAT_PEER_PRIORITY. Each side queues
// kernels behind the other's, so the urgent one is active while it waits for work that it holds.
#include <sys/socket.h>
#include <sys/wait.h>

#include "protocol.cuh"

namespace {

constexpr unsigned kernels = 4;
constexpr unsigned kernel_microseconds = 250;

int channel = -1;

template <typename Message>
void send_message(const Message& message) {
    if (send(channel, &message, sizeof message, MSG_NOSIGNAL) != sizeof message) {
        fail("the other process has gone");
    }
}

template <typename Message>
bool try_receive(Message& message) {
    return recv(channel, &message, sizeof message, MSG_WAITALL) == sizeof message;
}

template <typename Message>
Message receive() {
    Message message{};
    if (!try_receive(message)) {
        fail("the other process has gone");
    }
    return message;
}

/// One process's end: a stream, an event that it records, and the one that the other process records.
struct Side {
    Side() {
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        CHECK(cudaEventCreateWithFlags(&own, cudaEventInterprocess | cudaEventDisableTiming));
        cudaIpcEventHandle_t handle{};
        CHECK(cudaIpcGetEventHandle(&handle, own));
        send_message(handle);
        CHECK(cudaIpcOpenEventHandle(&other, receive<cudaIpcEventHandle_t>()));
    }

    /// The message follows the record, since a wait refers to the latest record made before it.
    void work_and_hand_over(unsigned* words) const {
        launch_mixes(words, kernels, stream, kernel_microseconds);
        CHECK(cudaEventRecord(own, stream));
        send_message('.');
    }

    void wait_for_other() const { CHECK(cudaStreamWaitEvent(stream, other)); }

    cudaStream_t stream = nullptr;
    cudaEvent_t own = nullptr;
    cudaEvent_t other = nullptr;
};

unsigned* export_words() {
    unsigned* words = allocate_words();
    cudaIpcMemHandle_t handle{};
    CHECK(cudaIpcGetMemHandle(&handle, words));
    send_message(handle);
    return words;
}

Words exchange() {
    static const Side side;
    static unsigned* const words = export_words();
    clear(words);
    side.work_and_hand_over(words);
    receive<char>();
    side.wait_for_other();
    launch_mixes(words, 1, side.stream);
    return collect(words);
}

void serve_as_peer() {
    const Side side;
    void* words = nullptr;
    CHECK(cudaIpcOpenMemHandle(&words, receive<cudaIpcMemHandle_t>(), cudaIpcMemLazyEnablePeerAccess));
    for (char message = 0; try_receive(message);) {
        side.wait_for_other();
        side.work_and_hand_over(static_cast<unsigned*>(words));
    }
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaIpcCloseMemHandle(words));
}

}  // namespace

int main() {
    int ends[2]{};
    // Before any CUDA call, so that the child may use CUDA too.
    const pid_t peer = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
    if (peer < 0) {
        fail("cannot start the peer");
    }
    channel = ends[peer == 0 ? 1 : 0];
    close(ends[peer == 0 ? 0 : 1]);
    if (peer == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);  // The runner sees the parent die by the end of its output.
        if (const char* priority = std::getenv("COMPAT_PEER_PRIORITY")) {
            setenv("DEFT_PRIORITY", priority, 1);
        }
        serve_as_peer();
        return 0;
    }
    obey({{"exchange", exchange}});
    close(channel);
    int status = 0;
    if (waitpid(peer, &status, 0) != peer || status != 0) {
        fail("the peer ended with status " + std::to_string(status));
    }
    return 0;
}
