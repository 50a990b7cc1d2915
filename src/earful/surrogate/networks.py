"""The 2019 paper's network on raw samples, and Earful's on the front end's features."""

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn import functional

from earful.surrogate import frontend
from earful.surrogate.dataset import SEGMENT_RATE_HZ

# The paper's Table 3: each stage's kernel length, filters and stride.
_PAPER_STAGES = ((512, 10, 10), (256, 20, 5), (128, 40, 2), (64, 60, 2), (32, 80, 1))
_WIDTH = 64


class LongConvolution(nn.Conv1d):
    """A strided convolution without padding, computed by FFT, which is several times faster for long kernels.

    It is exported to ONNX as an ordinary convolution.
    """

    def forward(self, signals: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return super().forward(signals)
        (stride,), (kernel,) = self.stride, self.kernel_size
        length = signals.shape[2]
        fft_length = next_fast_len(-(-length // stride), real=True)

        def spectra(rows: Tensor) -> Tensor:
            """Deal each channel's samples into `stride` channels, so that the stride becomes 1, and transform those."""
            padded = functional.pad(rows, (0, fft_length * stride - rows.shape[2]))
            phases = torch.unflatten(padded, 2, (fft_length, stride)).transpose(2, 3).flatten(1, 2)
            by_frequency: Tensor = torch.fft.rfft(phases).permute(2, 0, 1).contiguous()
            return by_frequency

        products = spectra(signals) @ spectra(self.weight).mH
        steps = (length - kernel) // stride + 1
        outputs: Tensor = torch.fft.irfft(products.permute(1, 2, 0), fft_length)[:, :, :steps]
        return outputs if self.bias is None else outputs + self.bias[:, None]


class PaperNetwork(nn.Module):
    """(n, 16000) pascals to (n, 1) annoyance. The table's sizes fit only with "same" padding, so that is used."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        length, channels = SEGMENT_RATE_HZ, 1
        for kernel, filters, stride in _PAPER_STAGES[:stages]:
            steps = -(-length // stride)
            padding = (steps - 1) * stride + kernel - length
            layers += [
                nn.ConstantPad1d((padding // 2, padding - padding // 2), 0),
                LongConvolution(channels, filters, kernel, stride),
            ]
            layers += [nn.BatchNorm1d(filters), nn.ReLU(), nn.MaxPool1d(2)]
            length, channels = steps // 2, filters
        head = [nn.Flatten(), nn.Dropout(0.3), nn.Linear(length * channels, 5), nn.Linear(5, 1)]
        self.layers = nn.Sequential(*layers, *head)

    def forward(self, segments: Tensor) -> Tensor:
        annoyance: Tensor = self.layers(segments[:, None])
        return annoyance


class BandNetwork(nn.Module):
    """Convolutions along the bands. They scale the front end's own rough estimate of each part, band by band.

    The input is (n, features + 1, bands), whose last row is 1 for continuous analysis and 0 for a segment alone.
    The output is (n, 5): the four parts, and the expected error of annoyance in units of `model.error_unit`.
    """

    shift: Tensor
    scale: Tensor
    bark: Tensor

    def __init__(self) -> None:
        super().__init__()
        rows = 2 * (frontend.FEATURES + 1)
        self.register_buffer("shift", torch.zeros(rows, 1))
        self.register_buffer("scale", torch.ones(rows, 1))
        self.register_buffer("bark", torch.tensor(0.11 * frontend.BARK, dtype=torch.float32))
        self.entry = nn.Conv1d(rows, _WIDTH, 1)
        self.position = nn.Parameter(0.3 * torch.randn(_WIDTH, frontend.BANDS))
        self.blocks = nn.ModuleList(nn.Conv1d(_WIDTH, _WIDTH, 3, padding=step, dilation=step) for step in (1, 1, 2, 1))
        self.context = nn.Sequential(nn.Linear(_WIDTH, 2 * _WIDTH), nn.ReLU(), nn.Linear(2 * _WIDTH, _WIDTH))
        self.gains = nn.Conv1d(_WIDTH, 6, 1)
        self.doubt = nn.Sequential(nn.Linear(_WIDTH + 4, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))
        nn.init.zeros_(self.gains.weight)

    def standardise(self, features: Tensor) -> None:
        expanded = _expanded(features)
        self.shift.copy_(expanded.mean(dim=(0, 2))[:, None])
        self.scale.copy_(1 / expanded.std(dim=(0, 2))[:, None].clamp(min=0.05))

    def forward(self, features: Tensor) -> Tensor:
        x = self.entry((_expanded(features) - self.shift) * self.scale) + self.position
        for index, block in enumerate(self.blocks):
            x = x + block(functional.relu(x))
            if index == 1:
                x = x + self.context(x.mean(dim=2))[:, :, None]
        x = functional.relu(x)
        gains = torch.exp(self.gains(x).clamp(max=8))
        rows = features[:, [frontend.SPREAD, frontend.SHARE, frontend.ROUGH + 2, frontend.FLUCTUATING + 1]]
        floors = 1e-3 * functional.pad(gains[:, 4:], (0, 0, 2, 0))
        weights = torch.stack([torch.full_like(self.bark, 0.8), self.bark, *[torch.full_like(self.bark, 0.3)] * 2])
        parts = (gains[:, :4] * rows * weights + floors).sum(dim=2)
        seen = torch.cat([x.mean(dim=2), torch.log1p(parts)], dim=1).detach()
        return torch.cat([parts, torch.exp(self.doubt(seen).clamp(max=8))], dim=1)


def _expanded(features: Tensor) -> Tensor:
    """Each feature on a log scale, where levels add, and squeezed into −1 to 1, where correlations keep their sign."""
    magnitude = features.abs()
    return torch.cat([torch.log(magnitude + 3e-3), features / (1 + magnitude)], dim=1)


def zwicker(parts: Tensor) -> Tensor:
    """`earful.annoyance_from` in a form that has gradients everywhere."""
    loudness, sharpness, roughness, fluctuation = (parts[:, index] for index in range(4))
    sharp = 0.25 * functional.relu(sharpness - 1.75) * torch.log10(loudness + 10)
    modulated = 2.18 * (0.4 * fluctuation + 0.6 * roughness) / (loudness + 1e-6) ** 0.4
    return loudness * (1 + torch.sqrt(sharp**2 + modulated**2 + 1e-10))
