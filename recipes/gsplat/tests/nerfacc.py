"""The two nerfacc functions that gsplat's reference code calls. The real ones need a compiler."""

import torch


def render_weight_from_alpha(alphas, ray_indices, n_rays):
    """Samples arrive grouped by ray, nearest first."""
    absorbed = torch.log1p(-alphas.double())
    before = absorbed.cumsum(0) - absorbed
    counts = torch.unique_consecutive(ray_indices, return_counts=True)[1]
    first_of_ray = (counts.cumsum(0) - counts).repeat_interleave(counts)
    transmittance = torch.exp(before - before[first_of_ray]).to(alphas.dtype)
    return alphas * transmittance, transmittance


def accumulate_along_rays(weights, values, ray_indices, n_rays):
    terms = weights[:, None] if values is None else weights[:, None] * values
    return terms.new_zeros(n_rays, terms.shape[1]).index_add(0, ray_indices, terms)
