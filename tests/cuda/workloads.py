"""Work for an NVIDIA GPU. Each function sets up, and returns one step."""

from functools import cache
from pathlib import Path

SOURCE = Path(__file__).with_name("kernels.cu")


@cache
def _module():
    import cupy

    return cupy.RawModule(code=SOURCE.read_text(), options=("-lineinfo",))


def spin(milliseconds):
    import numpy as np

    _module().get_function("spin")((1,), (1,), (np.int64(milliseconds * 1e6),))


def known_kernels():
    """A compute-bound kernel, an under-filled one and a copy, each a millisecond or more."""
    import cupy
    import numpy as np

    source, target = cupy.ones(2**29, "f4"), cupy.empty(2**29, "f4")
    fma, few, copy = map(_module().get_function, ("fma_loop", "few_blocks", "stream_copy"))

    def step():
        fma((4096,), (256,), (target, np.int32(20_000)))
        few((8,), (128,), (target, np.int32(1_000_000)))
        copy((4096,), (256,), (target, source, np.int32(source.size // 4)))

    return step


def gemm():
    import torch

    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    return lambda: matrix @ matrix


def tiny_launch():
    import torch

    vector = torch.zeros(256, device="cuda")
    return lambda: vector.add_(1)


def transformer():
    """Six layers of width 512, on 32 sequences of 256."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
    return _training(torch.nn.TransformerEncoder(layer, 6), torch.randn(32, 256, 512))


def vision_model(name):
    import torch
    import torchvision

    return _training(torchvision.models.get_model(name), torch.randn(64, 3, 224, 224))


def _training(model, batch):
    import torch

    model, batch = model.cuda(), batch.cuda()
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
