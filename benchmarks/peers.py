"""The peers' network passes, each in a process of its own: `python -m benchmarks.peers NAME [ARGUMENT...]`."""

import sys
import time


def picai():
    """The PI-CAI U-Net baseline: five models, each run plain and mirrored. Random weights take the same time."""
    import torch
    from monai.networks.nets import UNet

    strides = ((2, 2, 2), (1, 2, 2), (1, 2, 2), (1, 2, 2), (2, 2, 2))
    network = UNet(3, 3, 2, (32, 64, 128, 256, 512, 1024), strides).eval()
    image = torch.randn(1, 3, 20, 256, 256)
    with torch.no_grad():
        for _ in range(10):
            network(image)


def wsinfer(area_mm2):
    """Print the seconds that WSInfer's prostate ResNet-34 needs for 175-pixel tiles at 0.5 µm."""
    import torch
    from torch import nn

    class Residual(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.body = nn.Sequential(
                *(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
                *(nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)),
            )
            shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
            self.shortcut = nn.Sequential(*shortcut[: 2 * (stride > 1)])

        def forward(self, values):
            return torch.relu(self.body(values) + self.shortcut(values))

    widths = [64] * 4 + [128] * 4 + [256] * 6 + [512] * 3
    stem = (nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    network = nn.Sequential(
        *stem, *map(Residual, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 3)
    ).eval()
    batch, started = torch.randn(32, 3, 175, 175), time.perf_counter()
    with torch.no_grad():
        for _ in range(round(float(area_mm2) / 0.0875**2 / 32)):
            network(batch)
    print(time.perf_counter() - started)


def picai_eval(detections, labels):
    from pathlib import Path

    from picai_eval import evaluate

    names = sorted(path.name for path in Path(labels).iterdir())
    print(evaluate(*([Path(folder, name) for name in names] for folder in (detections, labels))).score)


def taps(image, mask):
    from taps.cli import main

    sys.argv[1:] = ["segment", image, mask]
    main()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
