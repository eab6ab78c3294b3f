"""`train`: the loop, its checkpoints and its log."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rotamer_plugin.archives import read_archive, write_archive
from rotamer_plugin.energy.candidates import read_prior
from rotamer_plugin.errors import RotamerError
from rotamer_plugin.filenames import PathLike, is_structure_name
from rotamer_plugin.files import atomic_output, check_writable, protect
from rotamer_plugin.learned.network import BIN_DEGREES, Network
from rotamer_plugin.learned.weights import Weights, save_weights
from rotamer_plugin.library import load_library
from rotamer_plugin.progress import progress
from rotamer_plugin.tables import format_rows
from rotamer_plugin.training.batches import Batches
from rotamer_plugin.training.examples import read_examples
from rotamer_plugin.training.held_out import fit_calibration, repack

try:
    import torch
except ModuleNotFoundError as error:
    raise RotamerError('Training needs torch. Install it with: pip install ".[train]"') from error

from rotamer_plugin.training.backend import TorchBackend
from rotamer_plugin.training.loss import batch_loss
from rotamer_plugin.training.optimiser import Optimiser
from rotamer_plugin.training.parameters import derive_weights, initial_parameters

PARTS, PART_RESIDUES = 2, 600  # A step's parts run side by side where there are threads.
CHECKPOINT_STEPS, JUDGE_STEPS = 100, 1000


class _Trainer:
    def __init__(self, batches: Batches, seed: int) -> None:
        self.batches, self.seed = batches, seed
        self.table = load_library().table(BIN_DEGREES)
        self.centres = self.table.mean.mean((0, 1))
        self.parameters = initial_parameters(len(self.table.wells), seed)
        self.optimiser = Optimiser(self.parameters)

    def _gradients(self, weights: dict[str, Any], step: int, part: int) -> tuple[Any, float]:
        torch.set_flush_denormal(True)  # Denormals are a hundred times slower. Set per thread.
        batch = self.batches.draw(PART_RESIDUES, [self.seed, step, part])
        prior = read_prior(batch.scene, self.table)
        if not (prior.row >= 0).any():
            return [torch.zeros_like(weight) for weight in weights.values()], np.nan
        ops = TorchBackend(np.random.default_rng([self.seed, step, part, 1]))
        network = Network(ops, weights, self.table, batch.scene, prior)
        loss, log_loss = batch_loss(network, batch, self.centres)
        return torch.autograd.grad(loss / (PARTS * PART_RESIDUES), [*weights.values()]), log_loss

    def step(self, step: int, steps: int, pool: ThreadPoolExecutor) -> Sequence[float]:
        """Return each part's -ln density per side chain."""
        derived = derive_weights(self.parameters)
        leaves = {name: weight.detach().requires_grad_() for name, weight in derived.items()}
        work = partial(self._gradients, leaves, step)
        parts, losses = zip(*pool.map(work, range(PARTS)), strict=True)
        sums = [sum(rest, first) for first, *rest in zip(*parts, strict=True)]
        gradients = torch.autograd.grad([*derived.values()], [*self.parameters.values()], sums)
        self.optimiser.step(gradients, step, steps)
        return losses

    def weights(self) -> Weights:
        """Return the weights as a file would give them back, in half precision."""
        derived = derive_weights(self.parameters).items()
        return Weights({name: x.detach().half().float().numpy() for name, x in derived}, self.table)

    def save(self, path: Path, header: dict[str, Any]) -> None:
        arrays = {name: value.detach().numpy() for name, value in self.optimiser.state.items()}
        write_archive(path, "checkpoint", 1, {"seed": self.seed, **header}, arrays, compress=False)

    def resume(self, path: Path) -> dict[str, Any]:
        header, arrays = read_archive(path, "checkpoint", 1)
        shapes = {name: tuple(value.shape) for name, value in self.optimiser.state.items()}
        if header["seed"] != self.seed or shapes != {name: a.shape for name, a in arrays.items()}:
            raise RotamerError(f"{path}: is from another seed or release. Remove it to start anew.")
        for name, value in self.optimiser.state.items():
            value.detach().copy_(torch.from_numpy(arrays[name]))
        return header


def train(
    folder: PathLike,
    output: PathLike,
    *,
    chains: PathLike | None = None,
    valid: PathLike | None = None,
    steps: int = 13_300,
    seed: int = 0,
    threads: int = 2,
) -> list[dict[str, Any]]:
    """Fit the learned energy to a folder of crystal structures, write its weights, return the log.

    chains : A tab-separated table with columns pdb, chain and optionally cluster30. By default,
        every chain of every file.
    valid : A folder of other structures, on which recovery is logged and confidence calibrated.

    The run resumes from OUTPUT.checkpoint if that exists, and logs to OUTPUT.log.csv.
    The weights depend on the data, `steps` and `seed`, but not on `threads` or interruptions.
    """
    if steps < 1 or threads < 1 or seed < 0:
        raise RotamerError("Give at least one step and one thread, and a seed of 0 or more.")
    checkpoint = Path(f"{output}.checkpoint")
    check_writable(output)
    read = [path for given in (folder, valid) if given for path in Path(given).rglob("*")]
    protect([chains, *filter(is_structure_name, read)], output)
    held_out = read_examples(valid) if valid else []
    trainer = _Trainer(Batches(read_examples(folder, chains)), seed)
    log = trainer.resume(checkpoint)["log"] if checkpoint.exists() else []
    done, clock = log[-1]["step"] if log else 0, time.monotonic()
    losses: list[float] = []
    torch.set_num_threads(1)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for step in progress(range(done + 1, steps + 1), "training"):
            losses += trainer.step(step - 1, steps, pool)
            if step % CHECKPOINT_STEPS and step < steps:
                continue
            row = {"step": step, "loss": round(float(np.nanmean(losses)), 4), "recovery": None}
            if held_out and (step % JUDGE_STEPS == 0 or step == steps):
                row["recovery"] = round(
                    100 * float(repack(held_out, trainer.weights())[1].mean()), 2
                )
            log.append(row | {"seconds": round(time.monotonic() - clock), "threads": threads})
            losses, clock = [], time.monotonic()
            trainer.save(checkpoint, {"log": log})
            with atomic_output(f"{output}.log.csv") as stream:
                stream.write(format_rows(log, "csv").encode())
    weights = trainer.weights()
    if held_out:
        weights = replace(weights, calibration=fit_calibration(*repack(held_out, weights)))
    save_weights(output, weights, {"steps": log[-1]["step"], "seed": seed})
    return log
