"""Every case, and the groups that share a process, since a framework takes many seconds to start."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    body: str  # `module:function` of a Python case, or the name that a native program knows.
    needs: tuple[str, ...] = ()  # Python modules.
    counter: str = "compat.counters:with_torch_profiler"
    uses_graphs: bool = False


@dataclass(frozen=True)
class Program:
    source: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Group:
    name: str
    cases: tuple[Case, ...]
    program: Program | None = None  # None for Python.
    variables: dict[str, str] = field(default_factory=dict)
    under_mps: bool = False
    one_role_at_a_time: bool = False


def _python(name, title, body, needs=("torch",), **options):
    return Case(name, title, f"compat.cases.{body}", needs, **options)


def _launches(name, title, *flags):
    return Group(name, (Case(name, title, "launches"),), Program("runtime.cu", flags))


STATIC, SHARED, PER_THREAD = "--cudart=static", "--cudart=shared", "--default-stream=per-thread"
XLA_FLAGS = (
    "--xla_gpu_autotune_level=0",
    "--xla_gpu_enable_triton_gemm=false",
    "--xla_gpu_exclude_nondeterministic_ops=true",
    "--xla_gpu_graph_min_graph_size=1",
    # XLA would otherwise stop using CUDA graphs just where the launches are counted.
    "--xla_enable_command_buffers_during_profiling=true",
)

GROUPS = (
    Group(
        "pytorch",
        (
            _python("eager", "PyTorch, eager", "pytorch:eager"),
            _python("training", "PyTorch, training with backward threads", "pytorch:training"),
            _python(
                "profiler", "PyTorch, its profiler", "pytorch:eager", counter="compat.counters:with_operators"
            ),
            _python("loader-fork", "PyTorch, DataLoader workers by fork", "pytorch:loader_by_fork"),
            _python("loader-spawn", "PyTorch, DataLoader workers by spawn", "pytorch:loader_by_spawn"),
        ),
    ),
    Group(
        "expandable",
        (_python("expandable", "PyTorch, expandable segments", "pytorch:expandable_segments"),),
        variables={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    ),
    Group(
        "async-allocator",
        (_python("async-allocator", "PyTorch, cudaMallocAsync allocator", "pytorch:async_allocator"),),
        variables={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    ),
    Group(
        "compile",
        (
            _python("compile", "torch.compile", "compiled:default", ("torch", "triton")),
            _python(
                "reduce-overhead",
                "torch.compile, reduce-overhead",
                "compiled:reduce_overhead",
                ("torch", "triton"),
                uses_graphs=True,
            ),
        ),
        variables={"TORCHINDUCTOR_COMPILE_THREADS": "1"},
    ),
    Group(
        "serving",
        (
            _python("nccl", "NCCL, one rank", "nccl:one_rank"),
            _python(
                "transformers", "transformers, token by token", "generation:greedy", ("torch", "transformers")
            ),
        ),
        variables={"HF_HUB_OFFLINE": "1", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"},
    ),
    Group(
        "kernels",
        (
            _python("triton", "Triton", "triton_kernels:softmax_of_product", ("torch", "triton")),
            _python("cupy", "CuPy", "cupy_kernels:mixed", ("torch", "cupy")),
            _python("numba", "Numba", "numba_kernels:smoothing", ("torch", "numba", "numba_cuda")),
        ),
    ),
    Group(
        "jax",
        (_python("jax", "JAX", "jax_model:gradient", ("jax",), counter="compat.counters:with_jax_profiler"),),
        variables={
            "JAX_PLATFORMS": "cuda",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "XLA_FLAGS": " ".join(XLA_FLAGS),
        },
    ),
    _launches("shared", "nvcc, shared cudart", SHARED),
    _launches("shared-per-thread", "nvcc, shared cudart, per-thread streams", SHARED, PER_THREAD),
    _launches("static-per-thread", "nvcc, static cudart, per-thread streams", STATIC, PER_THREAD),
    Group(
        "static",
        (
            Case("static", "nvcc, static cudart", "launches"),
            Case("cooperative", "nvcc, cooperative launch", "cooperative"),
            Case("callbacks", "nvcc, host callbacks", "callbacks"),
            Case("reset", "nvcc, cudaDeviceReset", "reset"),
        ),
        Program("runtime.cu", (STATIC,)),
    ),
    # Its background side runs on the minimum share, which two pairs at once would have to split.
    Group(
        "ipc",
        (Case("ipc", "CUDA IPC with a process of the other priority", "exchange"),),
        Program("ipc.cu", (STATIC,)),
        one_role_at_a_time=True,
    ),
    Group(
        "mps",
        (Case("mps", "nvcc, under MPS", "launches"),),
        Program("runtime.cu", (STATIC,)),
        under_mps=True,
    ),
)
