"""Fits Gaussians to a picture with simple-knn, the rasterizer and fused-ssim together.

pip install simple-knn diff-gaussian-rasterization fused-ssim --index-url ...
python fit_splats.py
"""

import sys

import torch
from diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer
from fused_ssim import fused_ssim
from simple_knn._C import distCUDA2

SIZE, COUNT, STEPS = 128, 2000, 300

torch.manual_seed(0)
y, x = torch.meshgrid(*[torch.linspace(-1, 1, SIZE, device="cuda")] * 2, indexing="ij")
picture = 0.5 + 0.5 * torch.stack([(5 * x).sin(), (9 * x * y).cos(), (12 * x.hypot(y)).sin()])

lens = torch.tensor([[2.0, 0, 0, 0], [0, 2, 0, 0], [0, 0, 1, -0.01], [0, 0, 1, 0]])
rasterizer = GaussianRasterizer(
    GaussianRasterizationSettings(
        image_height=SIZE,
        image_width=SIZE,
        tanfovx=0.5,
        tanfovy=0.5,
        bg=torch.zeros(3).cuda(),
        scale_modifier=1.0,
        viewmatrix=torch.eye(4).cuda(),
        projmatrix=lens.T.contiguous().cuda(),
        sh_degree=0,
        campos=torch.zeros(3).cuda(),
        prefiltered=False,
        debug=False,
        antialiasing=False,
    )
)

means = (torch.rand(COUNT, 3) * torch.tensor([2, 2, 0.2]) + torch.tensor([-1, -1, 2])).cuda()
log_scales = distCUDA2(means).sqrt().log()[:, None].repeat(1, 3)
rotations, colours, opacities = (torch.randn(COUNT, width).cuda() for width in (4, 3, 1))
others = [each.requires_grad_() for each in (log_scales, rotations, colours, opacities)]
optimizer = torch.optim.Adam(
    [{"params": [means.requires_grad_()], "lr": 1e-3}, {"params": others}], lr=0.03
)

losses = []
for step in range(STEPS + 1):
    image, _, _ = rasterizer(
        means3D=means,
        means2D=torch.zeros_like(means),
        opacities=opacities.sigmoid(),
        colors_precomp=colours.sigmoid(),
        scales=log_scales.exp(),
        rotations=torch.nn.functional.normalize(rotations),
    )
    loss = 0.8 * (image - picture).abs().mean() + 0.2 * (1 - fused_ssim(image[None], picture[None]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
    if step % 100 == 0:
        print(f"step {step}: loss {losses[-1]:.4f}")

if not losses[-1] < losses[0] / 5:
    sys.exit("The loss did not fall.")
