"""The 32-layer residual network for small images (He et al. 2016, section 4.2)."""

from typing import Any

from .._utils import import_extra

torch = import_extra("torch", extra="deep", needed_for="ResNet32Classifier")
nn = torch.nn

_WIDTHS = (16, 32, 64)
# Three stages of five blocks have 30 convolutions. The first and the last layer make it 32.
_BLOCKS_PER_STAGE = 5


def _convolution(n_in: int, n_out: int, stride: int = 1) -> list[Any]:
    return [nn.Conv2d(n_in, n_out, 3, stride, padding=1, bias=False), nn.BatchNorm2d(n_out)]


class ResidualBlock(nn.Module):  # type: ignore[name-defined]
    """Two convolutions, and a shortcut with no weights (the paper's option A)."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.n_new = n_out - n_in
        self.residual = nn.Sequential(
            *_convolution(n_in, n_out, stride=2 if self.n_new else 1),
            nn.ReLU(inplace=True),
            *_convolution(n_out, n_out),
        )

    def forward(self, x: Any) -> Any:
        shortcut = x
        if self.n_new:
            shortcut = nn.functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.n_new))
        return (self.residual(x) + shortcut).relu_()


def make_network(n_classes: int, seed: int) -> Any:
    """A freshly initialised network that maps (n, 3, 32, 32) to class scores."""
    widths = [_WIDTHS[0], *(width for width in _WIDTHS for _ in range(_BLOCKS_PER_STAGE))]
    network = nn.Sequential(
        *_convolution(3, widths[0]),
        nn.ReLU(inplace=True),
        *map(ResidualBlock, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], n_classes),
    )
    # The generator is private, because fits on other threads may draw from PyTorch's global one.
    generator = torch.Generator().manual_seed(seed)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, generator=generator)
        elif isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.01, generator=generator)
            nn.init.zeros_(layer.bias)
    return network.to(memory_format=torch.channels_last)
