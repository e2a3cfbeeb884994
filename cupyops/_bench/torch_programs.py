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
