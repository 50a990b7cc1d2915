"""Trains either network with PyTorch, resumably, and exports the epoch with the least validation loss."""

import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earful.audio.checks import valid_choice
from earful.metrics.annoyance import annoyance_from
from earful.support import onnx_file
from earful.support.atomic import replacing
from earful.support.errors import EarfulError
from earful.surrogate import frontend
from earful.surrogate.dataset import PAPER_RANGE, SEGMENT_RATE_HZ, Example, read_examples
from earful.surrogate.model import FORMAT, KIND, error_unit, with_mode
from earful.surrogate.networks import BandNetwork, PaperNetwork, zwicker
from earful.surrogate.streaming import scene_features

_DOUBTED_SHARE = 0.008  # Of the validation's plain segments, this share is left to the exact models.
_log = logging.getLogger("earful")


@dataclass(frozen=True)
class Schedule:
    """`recipe` is "paper" (SGD with momentum at 0.001, batches of 128) or "adam" (AdamW with a cosine)."""

    network: str = "bands"
    stages: int = 5
    recipe: str = "adam"
    epochs: int = 60
    by_segment: bool = False
    seed: int = 0
    #: Stop once this many epochs in a row have not lowered the validation loss.
    patience: int | None = None

    def __post_init__(self) -> None:
        valid_choice("network", self.network, ("bands", "paper"))
        valid_choice("recipe", self.recipe, ("paper", "adam"))


@dataclass(frozen=True)
class _Examples:
    inputs: Tensor
    #: Raw samples stay in 16 bits, and are scaled a batch at a time.
    scales: Tensor
    targets: Tensor
    plain: Tensor
    levels_db: list[float]

    def batch(self, index: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        inputs = self.inputs[index].to(device)
        scaled = inputs if inputs.is_floating_point() else inputs * self.scales[index, None].to(device)
        return scaled, self.targets[index].to(device)


def checkpoint_of(model: Path) -> Path:
    """Name the file that holds a training's state until its model is written."""
    return model.with_name(f"{model.name}.checkpoint")


def best_epoch(history: Sequence[dict[str, float]]) -> int:
    """Find the epoch with the least validation loss, counting from 1. It is 0 if no epoch has a finite loss."""
    finite = [(entry["loss"], epoch) for epoch, entry in enumerate(history, 1) if math.isfinite(entry["loss"])]
    return min(finite)[1] if finite else 0


def train(
    folders: Sequence[Path], path: Path, schedule: Schedule, progress: Callable[[float, float], None]
) -> dict[str, Any]:
    """Writes the model to `path` and returns its description. A checkpoint beside it lets a stopped run resume."""
    torch.manual_seed(schedule.seed)
    training, validation = (_load(folders, split, schedule) for split in ("train", "validation"))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = _network(schedule, training).to(device)
    batches = math.ceil(len(training.targets) / 128)
    optimiser, rates = _optimiser(network, schedule, batches * schedule.epochs)
    checkpoint = checkpoint_of(path)
    state = _resumed(checkpoint, _key(schedule, training), network, optimiser, rates)
    for epoch in range(len(state["history"]), schedule.epochs):
        if schedule.patience and epoch - best_epoch(state["history"]) >= schedule.patience:
            break
        torch.manual_seed(schedule.seed * 100_003 + epoch)
        network.train()
        for step, index in enumerate(torch.randperm(len(training.targets)).tensor_split(batches)):
            inputs, targets = training.batch(index, device)
            optimiser.zero_grad()
            _loss(network(inputs), targets).backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(network.parameters(), 100 if schedule.network == "paper" else 3)
            optimiser.step()
            rates.step()
            progress(epoch * batches + step + 1, schedule.epochs * batches)
        outputs = _outputs(network, validation, device)
        state["history"].append({"loss": _loss(outputs, validation.targets).item(), "rmse": _rmse(outputs, validation)})
        if best_epoch(state["history"]) == epoch + 1:
            state["best"] = {name: value.cpu().clone() for name, value in network.state_dict().items()}
        with replacing(checkpoint) as draft:
            torch.save(
                state
                | {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "rates": rates.state_dict()},
                draft,
            )
    if "best" not in state:
        raise EarfulError("The training diverged. Try --recipe adam.")
    network.load_state_dict(state["best"])
    description = (
        asdict(schedule)
        | _described(_outputs(network, validation, device), training, validation)
        | {"history": state["history"]}
    )
    example = training.batch(torch.arange(2), torch.device("cpu"))[0]
    onnx_file.save(onnx_file.export(network, example), path, KIND, FORMAT, description)
    checkpoint.unlink()
    return description


def _load(folders: Sequence[Path], split: str, schedule: Schedule) -> _Examples:
    # Every epoch draws from all the inputs. One growing buffer holds them once, where a list and its array would twice.
    buffer, entries = bytearray(), []
    for example in read_examples(folders, [split], by_segment=schedule.by_segment):
        for one_input, own_parts in _inputs(example, schedule.network):
            buffer += one_input.tobytes()
            entries.append((example.pa_per_unit, own_parts, example.kind == "segment", example.lzeq_db))
    if len(entries) < 2:
        raise EarfulError(f"The labels have {len(entries)} examples in the {split} split. Label more recordings.")
    inputs = np.frombuffer(buffer, one_input.dtype).reshape(len(entries), *one_input.shape)
    scales, parts, plain, levels_db = (np.array(column) for column in zip(*entries, strict=True))
    return _Examples(
        torch.from_numpy(inputs),
        torch.tensor(scales).float(),
        torch.tensor(parts).float(),
        torch.from_numpy(plain),
        levels_db.tolist(),
    )


def _inputs(example: Example, network: str) -> list[tuple[Any, Any]]:
    if network == "paper":
        fits = example.kind != "scene" and annoyance_from(*example.parts[0]) <= PAPER_RANGE
        return [(example.samples, example.parts[0])] if fits else []
    if example.kind == "scene":
        seconds = zip(scene_features(example.pressure), example.parts, strict=True)
        return [(with_mode(features[None], True)[0], parts) for features, parts in seconds if features is not None]
    return [(with_mode(frontend.segment_features(example.pressure[None], SEGMENT_RATE_HZ), False)[0], example.parts[0])]


def _network(schedule: Schedule, training: _Examples) -> nn.Module:
    if schedule.network == "paper":
        return PaperNetwork(schedule.stages)
    network = BandNetwork()
    network.standardise(training.inputs[:: len(training.inputs) // 10_000 + 1])
    return network


def _optimiser(network: nn.Module, schedule: Schedule, steps: int) -> tuple[torch.optim.Optimizer, Any]:
    if schedule.recipe == "paper":
        plain = torch.optim.SGD(network.parameters(), lr=1e-3, momentum=0.9, weight_decay=1e-4)
        return plain, torch.optim.lr_scheduler.ConstantLR(plain, factor=1)
    adam = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    return adam, torch.optim.lr_scheduler.OneCycleLR(
        adam, 3e-3, total_steps=max(steps, 40), pct_start=0.08, final_div_factor=100
    )


def _key(schedule: Schedule, training: _Examples) -> str:
    """Identify what a checkpoint must share with a run to be resumed by it.

    When to stop is no part of that, except that the "adam" recipe's rates depend on the number of epochs.
    """
    course = replace(schedule, patience=None, epochs=schedule.epochs if schedule.recipe == "adam" else 0)
    return hashlib.sha256(repr(course).encode() + training.targets.numpy().tobytes()).hexdigest()


def _resumed(checkpoint: Path, key: str, network: nn.Module, optimiser: Any, rates: Any) -> dict[str, Any]:
    # Anything else in its place is there with --overwrite, and is replaced.
    with suppress(OSError, KeyError, TypeError, EOFError, RuntimeError, UnpicklingError):
        state: dict[str, Any] = torch.load(checkpoint, "cpu", weights_only=True)
        if state["key"] == key:
            for name, part in (("network", network), ("optimiser", optimiser), ("rates", rates)):
                part.load_state_dict(state.pop(name))
            _log.info("Resuming after epoch %d.", len(state["history"]))
            return state
    return {"key": key, "history": []}


def _annoyance(outputs: Tensor) -> Tensor:
    return outputs[:, 0] if outputs.shape[1] == 1 else zwicker(outputs)


def _loss(outputs: Tensor, targets: Tensor) -> Tensor:
    truth = zwicker(targets)
    if outputs.shape[1] == 1:
        return functional.mse_loss(outputs[:, 0], truth) / 2
    error = (zwicker(outputs) - truth) / error_unit(truth)
    softness = targets.new_tensor([0.3, 0.5, 0.1, 0.3])
    part_errors = (torch.log(outputs[:, :4] + softness) - torch.log(targets + softness)).abs()
    doubt = error.detach().abs() / outputs[:, 4] + torch.log(outputs[:, 4])  # The likelihood of a Laplace error.
    overall = functional.huber_loss(error, torch.zeros_like(error), delta=2) / 2
    loss: Tensor = overall + (part_errors @ targets.new_tensor([8.0, 6, 2, 2])).mean() + 0.05 * doubt.mean()
    return loss


def _outputs(network: nn.Module, examples: _Examples, device: torch.device) -> Tensor:
    network.eval()
    with torch.no_grad():
        indices = torch.split(torch.arange(len(examples.targets)), 256)
        return torch.cat([network(examples.batch(index, device)[0]).cpu() for index in indices])


def _rmse(outputs: Tensor, examples: _Examples) -> float:
    """Over the plain segments in the paper's range."""
    truth = zwicker(examples.targets)
    errors = (_annoyance(outputs) - truth)[examples.plain & (truth <= PAPER_RANGE)]
    return errors.square().mean().sqrt().item() if len(errors) else 0.0


def _described(outputs: Tensor, training: _Examples, validation: _Examples) -> dict[str, Any]:
    description = {
        "examples": len(training.targets),
        "levels_db": np.quantile(training.levels_db, [0.001, 0.999]).round(1).tolist(),
        "validation_rmse": _rmse(outputs, validation),
    }
    if outputs.shape[1] > 1:
        doubts = outputs[validation.plain, 4] if validation.plain.any() else outputs[:, 4]
        description["most_doubt"] = doubts.quantile(1 - _DOUBTED_SHARE).item()
        description["continuous"] = bool(training.inputs[:, -1, 0].any())
    return description
