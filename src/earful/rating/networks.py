"""The train paper's CNN in PyTorch, and its training. `docs/ratings.md` lists what the paper leaves open."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from earful.rating.learner import Options
from earful.support import onnx_file
from earful.support.kernels import Array

PAPER_EPOCHS = 1000

_BATCH = 32
_VALIDATE_ONE_IN = 5
# Once every second is in the right class, the cross-entropy creeps towards 0 without end. Less than this is no gain.
_LEAST_GAIN = 1e-3


class EarNetwork(nn.Module):
    """A branch for each ear, summed. Inputs are (n, ears, 98, 26) cepstra or (n, ears, 48000) samples."""

    shift: Tensor
    scale: Tensor

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        # A shift per coefficient and one scale, both from the whole training set, so that differences in level
        # survive and the noise of the high coefficients is not blown up.
        over = (0, 1, 2)
        self.register_buffer("shift", inputs.mean(dim=over))
        self.register_buffer("scale", 1 / ((inputs - self.shift).std() + 1e-9))
        self.branches = nn.ModuleList(_branch(inputs[:1, :1]) for _ in range(inputs.shape[1]))
        self.classes = nn.Linear(50, 5)

    def forward(self, inputs: Tensor) -> Tensor:
        x = (inputs - self.shift) * self.scale
        logits: Tensor = self.classes(sum(branch(x[:, ear : ear + 1]) for ear, branch in enumerate(self.branches)))
        return logits


def _branch(example: Tensor) -> nn.Module:
    if example.dim() == 4:
        # ReLU and max pooling commute; in this order the ReLU has a quarter of the work.
        stages = nn.Sequential(
            nn.Conv2d(1, 16, 3), nn.MaxPool2d(3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.MaxPool2d(3, 2), nn.ReLU()
        )
        stages = stages.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    else:
        stages = nn.Sequential(
            nn.Conv1d(1, 16, 64, 16),
            nn.MaxPool1d(8, 4),
            nn.ReLU(),
            nn.Conv1d(16, 32, 9, 2),
            nn.MaxPool1d(8, 4),
            nn.ReLU(),
        )
    return nn.Sequential(stages, nn.Flatten(), nn.Linear(stages(example).numel(), 50))


def trained(inputs: Array, classes: Array, options: Options) -> tuple[bytes, list[dict[str, float]]]:
    """Train a network by the paper's recipe, and give it as an ONNX model with each epoch's loss and accuracy.

    The learning rate starts at 0.005 and halves every 50 epochs, or after each quarter of a run of under 200.
    With `options.patience`, a fifth of the seconds is kept for validation, and training stops once that many epochs in
    a row have not lowered its loss.
    """
    torch.manual_seed(options.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    x, y = torch.tensor(inputs, dtype=torch.float32), torch.tensor(classes)
    validating = torch.zeros(len(y), dtype=torch.bool)
    if options.patience:
        validating[torch.randperm(len(y))[::_VALIDATE_ONE_IN]] = True
    validation = x[validating], y[validating]
    x, y = x[~validating], y[~validating]

    network = EarNetwork(x).to(device)
    epochs = options.epochs or PAPER_EPOCHS
    optimiser = torch.optim.SGD(network.parameters(), lr=0.005, momentum=0.9, weight_decay=1e-4)
    rates = torch.optim.lr_scheduler.StepLR(optimiser, max(1, min(50, epochs // 4)), 0.5)
    history = []
    least_loss, best_epoch, best_weights = math.inf, 0, None
    for epoch in range(1, epochs + 1):
        history.append(_one_pass(network, x, y, optimiser))
        rates.step()
        if options.patience:
            with torch.no_grad():
                scores = _one_pass(network, *validation, None)
            history[-1] |= {f"validation_{name}": score for name, score in scores.items()}
            if scores["loss"] < least_loss - _LEAST_GAIN:
                least_loss, best_epoch, best_weights = scores["loss"], epoch, deepcopy(network.state_dict())
            if epoch - best_epoch >= options.patience:
                break
    if best_weights:
        network.load_state_dict(best_weights)
    return onnx_file.export(network, x[:2]), history


def _one_pass(
    network: EarNetwork, inputs: Tensor, classes: Tensor, optimiser: torch.optim.Optimizer | None
) -> dict[str, float]:
    """Go through the seconds once in random batches, and give the loss and accuracy. With an optimiser, also learn."""
    device = network.shift.device
    total_loss = correct = 0.0
    for batch in torch.split(torch.randperm(len(classes)), _BATCH):
        logits, wanted = network(inputs[batch].to(device)), classes[batch].to(device)
        loss = functional.cross_entropy(logits, wanted)
        if optimiser:
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(network.parameters(), 10)
            optimiser.step()
        total_loss += loss.item() * len(batch)
        correct += (logits.argmax(dim=1) == wanted).sum().item()
    return {"loss": total_loss / len(classes), "accuracy": correct / len(classes)}
