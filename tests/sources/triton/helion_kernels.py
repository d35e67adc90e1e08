"""A Helion kernel of our own, not yet decorated."""

import helion.language as hl
import torch


def row_sums(x):
    x = x[:, :128]
    out = torch.empty([x.size(0)], dtype=x.dtype, device=x.device)
    for rows in hl.tile(x.size(0)):
        out[rows] = x[rows, :].sum(-1)
    return out
