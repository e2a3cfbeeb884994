"""Eager PyTorch programs as their users would write them. None names cupyops.

Each function makes its inputs, and returns the program. The networks are torchvision's.
"""

from collections.abc import Callable
from typing import Any

import torch

Program = Callable[[], Any]


def video_preparation() -> Program:
    clips = torch.randint(256, (8, 32, 360, 640, 3), dtype=torch.uint8, device="cuda")

    def prepare() -> Any:
        cropped = clips[:, :, 20:340, 160:480].permute(0, 4, 1, 2, 3).contiguous()
        return ((cropped.float() / 255) ** 2.2).half()

    return prepare


def _inference(name: str, batch: int) -> Program:
    from torchvision import models

    model = models.get_model(name).to("cuda", torch.bfloat16).eval()
    images = torch.rand(batch, 3, 224, 224, dtype=torch.bfloat16, device="cuda")
    return torch.inference_mode()(lambda: model(images))


def swin_at_batch_256() -> Program:
    return _inference("swin_t", 256)


def swin_at_batch_1() -> Program:
    return _inference("swin_t", 1)


def shufflenet() -> Program:
    return _inference("shufflenet_v2_x1_0", 256)


def convnext() -> Program:
    return _inference("convnext_tiny", 256)


def _training(model: Any, inputs: Any, labels: Any) -> Program:
    """One step: forward under autocast, backward, and the optimiser."""
    # It learns nothing, so that every step gives one result to compare.
    optimiser = torch.optim.AdamW(model.parameters(), lr=0)

    def step() -> Any:
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            scores = model(inputs).flatten(0, -2)
            loss = torch.nn.functional.cross_entropy(scores, labels.flatten())
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def transformer_training() -> Program:
    words, width = 1000, 256
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    model = torch.nn.Sequential(
        torch.nn.Embedding(words, width),
        torch.nn.TransformerEncoder(layer, 6),
        torch.nn.Linear(width, words),
    )
    tokens = torch.randint(words, (16, 129), device="cuda")
    return _training(model.cuda(), tokens[:, :-1], tokens[:, 1:])


def swin_training() -> Program:
    from torchvision import models

    images = torch.rand(128, 3, 224, 224, device="cuda")
    return _training(models.swin_t().cuda(), images, torch.randint(1000, (128,), device="cuda"))


def small_powers() -> Program:
    """The worst case: a loop in which every other operation is a small power."""
    start = torch.rand(64, 64, device="cuda")

    def iterate() -> Any:
        x = start
        for _ in range(100):
            x = x**0.75 + 0.1
        return x

    return iterate
