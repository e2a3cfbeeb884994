"""Split and merge attention heads on PyTorch tensors: on a GPU if there is one."""

import torch

import cupyops


def attend(qkv: torch.Tensor) -> torch.Tensor:
    """(batch, tokens, 3, heads, width) -> (batch, tokens, heads * width)"""
    queries, keys, values = cupyops.transpose(qkv, (2, 0, 3, 1, 4))
    mixed = torch.nn.functional.scaled_dot_product_attention(queries, keys, values)
    return cupyops.transpose(mixed, (0, 2, 1, 3)).flatten(2)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    qkv = torch.randn(2, 197, 3, 12, 64, dtype=torch.bfloat16, device=device)
    with torch.no_grad():  # cupyops computes no gradients
        result = attend(qkv)
    heads = qkv.permute(2, 0, 3, 1, 4).contiguous()
    wanted = torch.nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
    print(f"{tuple(qkv.shape)} -> {tuple(result.shape)} on {result.device}")
    print("PyTorch matches:", torch.equal(result, wanted))


if __name__ == "__main__":
    main()
