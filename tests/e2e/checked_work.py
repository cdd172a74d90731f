"""Random work for a client, with the results that it must give. Each step takes at most 2 ms of GPU time."""

from harness import checksum_of, wait_until


class CheckedWork:
    def __init__(self, client, rng):
        self.client = client
        self.rng = rng
        self.steps = 0
        self._launched = self._completed = self._checksum = 0

    def step(self):
        kinds = [self._kernels, self._shapes, self._stream, self._thread]
        kinds += [self._captured_graph, self._built_graph, self._copies]
        self.rng.choice(kinds)()
        self.client.do("sync", kind="context")
        self.check()
        self.steps += 1

    def check(self):
        progress = self.client.do("progress")
        found, expected = (progress["completed"], progress["checksum"]), (self._completed, self._checksum)
        assert found == expected, f"wrong result: {found} in place of {expected}"

    def expect_launches(self, count, repeats=1):
        """Notes kernels that the client has numbered."""
        self._expect(list(range(self._launched + 1, self._launched + count + 1)) * repeats)
        self._launched += count

    def _expect(self, tokens):
        self._completed += len(tokens)
        self._checksum = checksum_of(tokens, self._checksum)

    def _launch(self, repeats=1, **arguments):
        count = self.rng.randint(1, 8)
        self.client.do("launch", count=count, us=self.rng.choice([0, 50, 250]) // repeats, **arguments)
        self.expect_launches(count, repeats)

    def _kernels(self):
        stream = self.rng.choice(["default", "per_thread", "side", "blocking"])
        self._launch(stream=stream, form=self.rng.choice(["kernel", "ex"]))
        self.client.do("sync", stream=stream, kind=self.rng.choice(["stream", "event", "poll_stream"]))

    def _shapes(self):
        for _ in range(4):
            self.client.do("launch", silent=True, grid=self.rng.randint(1, 20_000), stream="side")

    def _stream(self):
        self._launch(stream="brief")
        self.client.do("destroy_stream", stream="brief")
        self._wait_without_cuda()

    def _thread(self):
        self._launch(threads=1, stream=self.rng.choice(["per_thread", "side"]))
        self._wait_without_cuda()

    def _wait_without_cuda(self):
        wait_until(lambda: self.client.completed() >= self._completed)

    def _captured_graph(self):
        repeats = self.rng.randint(1, 5)
        self.client.do("begin_capture", stream="side")
        self._launch(repeats, stream="side")
        self.client.do("end_capture", stream="side", graph="brief")
        self.client.do(
            "launch_graph", stream="side", graph="brief", count=repeats, sync=self.rng.random() < 0.5
        )
        self.client.do("destroy_graph", graph="brief")

    def _built_graph(self):
        size = self.rng.randint(1, 8)
        for command in ("build_graph", "update_graph"):
            tokens = [self.rng.randrange(1000) for _ in range(size)]
            nodes = [{"us": 50, "token": token} for token in tokens]
            self.client.do(command, graph="brief", nodes=nodes, keep_source=False)
            self.client.do("launch_graph", stream="side", graph="brief", count=2)
            self._expect(tokens * 2)
        self.client.do("destroy_graph", graph="brief")

    def _copies(self):
        value = self.rng.randrange(256)
        scratch = self.client.do("take", bytes=self.rng.randint(1, 2**20))["id"]
        self.client.do("set_input", value=value)
        for form in ("htod", "dtod", "dtoh"):
            self.client.do("copy", form=form, asynchronous=True, stream="side")
        self.client.do("sync", stream="side")
        self.client.do("give_back", id=scratch)
        assert self.client.do("get_output")["values"] == [value], "wrong result of a copy"
