"""Training on a simulated CUDA graph, which detects stale inputs and host reads but not driver limits."""

from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fitgan.benchmarks.gpu import TRAINING_VARIANTS
from fitgan.benchmarks.throughput import build_untrained_objective, make_step_function
from fitgan.training import adversarial
from fitgan.training.cuda_graphs import enable_cuda_graphs

HOST_OPERATIONS = (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.lift_fresh.default)


class SimulatedGraph(TorchDispatchMode):
    """Records each operation, and replays it on the same memory."""

    def __init__(self):
        super().__init__()
        self.operations = []
        self.replay_count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation not in HOST_OPERATIONS
        self.operations.append((operation, args, kwargs or {}, result := operation(*args, **(kwargs or {}))))
        return result

    @torch.no_grad()
    def replay(self):
        self.replay_count += 1
        if self.replay_count == 1:  # unlike CUDA's, this capture executed the operations
            return
        for operation, args, kwargs, result in self.operations:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


@pytest.fixture
def simulated_cuda(monkeypatch):
    import_module("fitgan.training.denoising")  # diffusers needs the real torch.cuda while it loads
    stubs = {
        "CUDAGraph": SimulatedGraph,
        "graph": lambda graph, *_, **__: graph,
        "Stream": lambda d: SimpleNamespace(device=d),
    }
    stubs |= dict.fromkeys(("graph_pool_handle", "synchronize", "device", "stream"), lambda *_: nullcontext())
    for name, stub in stubs.items():
        monkeypatch.setattr(torch.cuda, name, stub)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(adversarial, "R1_INTERVAL", 4)
    monkeypatch.setattr(adversarial, "PATH_LENGTH_INTERVAL", 2)


@pytest.mark.parametrize("kind, accumulate", [*((kind, 1) for kind in TRAINING_VARIANTS), ("default", 2)])
def test_cuda_graph_steps_match_eager_steps(kind, accumulate, simulated_cuda):
    narrow_widths = [] if kind != "paper" else [f"{name}=[8,8,8,8]" for name in ("widths", "critic_widths")]
    augmentation = [] if kind == "diffusion" else ["ada_kimg=0.1", "ada_target=0"]
    overrides = ["batch=8", *augmentation, f"accumulate={accumulate}", *narrow_widths]
    eager, replayed = (
        build_untrained_objective(32, torch.device("cpu"), overrides, **TRAINING_VARIANTS[kind]) for _ in range(2)
    )
    runner = enable_cuda_graphs(replayed, torch.device("cuda"))
    for step in (make_step_function(eager), make_step_function(replayed)):
        for _ in range(11):
            step()
    assert min(captured.graph.replay_count for captured in runner.graphs.values()) >= 2
    torch.testing.assert_close(replayed.state_dict(), eager.state_dict(), rtol=0, atol=0)
