"""What training adjusts, and how the network's weights follow from it.

Rare atom kinds and residue types borrow from common ones: a weight is a shared part plus its own.
"""

import numpy as np
import torch

from rotamer_plugin.learned.backend import Tensor
from rotamer_plugin.learned.contacts import CONTACT_CUTOFF, CONTACT_KNOTS
from rotamer_plugin.learned.convolution import CHANNELS, KNOTS
from rotamer_plugin.learned.features import BACKBONE_FEATURES, CANDIDATE_FEATURES
from rotamer_plugin.learned.kinds import (
    KIND_COUNT,
    KIND_ELEMENT,
    PROBE_COUNT,
    RUN,
    SIDE_CHAIN_KINDS,
)
from rotamer_plugin.learned.network import HEAD, KEEP

STATE, EXPANDED, PROBE_WIDTH, CONTACT_RANK = 128, 192, 64, 10
_VIEW = 4 * CHANNELS
_RADIUS = {"C": 1.7, "N": 1.4, "O": 1.3, "S": 1.6, "H": 0.3, "M": 0.5}
_ELEMENT = torch.tensor([list(_RADIUS).index(element) for element in KIND_ELEMENT])
_ROUNDS = [str(number) for number in range(len(KEEP))]


def _smoother(knots: int, width: float) -> Tensor:
    """Return a matrix that blurs along the knots, and fades to zero at the last."""
    at = np.arange(knots)
    blur = (
        np.exp(-0.5 * ((at[:, None] - at) / width) ** 2)
        + np.exp(-0.5 * ((at[:, None] - at) / 2.5) ** 2) / 3
    )
    fade = np.minimum((knots - 1 - at) / 3, 1)
    return torch.tensor(blur / np.linalg.norm(blur, axis=0) * fade, dtype=torch.float32)


def _wall() -> Tensor:
    """Return the contact table that training starts from: repulsion but for the nearby backbone."""
    radius = np.array([_RADIUS[element] for element in KIND_ELEMENT])
    distance = np.linspace(0, CONTACT_CUTOFF, CONTACT_KNOTS)
    wall = 1.2 * ((radius[:, None] + radius)[:, :, None] - distance).clip(0, 1.2)
    wall[:, RUN : 4 * RUN] = 0
    return torch.tensor(wall, dtype=torch.float32)


_FILTER_BLUR, _CONTACT_BLUR, _WALL = _smoother(KNOTS, 0.7), _smoother(CONTACT_KNOTS, 0.9), _wall()


def initial_parameters(rotamers: int, seed: int) -> dict[str, Tensor]:
    """Names with a colon are parts of weights. The others are weights as they stand."""
    generator = torch.Generator().manual_seed(seed)
    found = {}

    def add(name: str, scale: float, *shape: int) -> None:
        found[name] = (scale * torch.randn(shape, generator=generator)).requires_grad_()

    def matrix(name: str, rows: int, columns: int, gain: float = 1.0) -> None:
        add(name, gain * rows**-0.5, rows, columns)

    def block(name: str) -> None:
        matrix(f"{name} gate", STATE, EXPANDED)
        matrix(f"{name} up", STATE, EXPANDED)
        matrix(f"{name} down", EXPANDED, STATE, 0.3)

    def convolution(name: str, view: int) -> None:
        add(f"{name}:kind filters", 0.5, KIND_COUNT, 2 * CHANNELS, KNOTS)
        add(f"{name}:element filters", 0.7, len(_RADIUS), 2 * CHANNELS, KNOTS)
        matrix(f"{name} static", STATE, CHANNELS, 0.3)
        matrix(f"{name} view", view, STATE, 0.5)

    matrix("backbone", BACKBONE_FEATURES, STATE)
    add("sequence", 0.3, 3 * 21, STATE)
    add("rotamers", 0.3, rotamers, STATE)
    add("rotamer scores", 0, STATE, rotamers)
    add("0 head", 0, STATE, 3 * HEAD)
    for name, probes in (("near", 3), ("far", 1), ("farther", 1)):
        convolution(name, probes * _VIEW)
        block(name)
    for name in _ROUNDS[1:]:
        convolution(name, PROBE_COUNT * PROBE_WIDTH)
        matrix(f"{name}:shared probes", _VIEW, PROBE_WIDTH)
        add(f"{name}:own probes", 0.1, 20, PROBE_COUNT, _VIEW, PROBE_WIDTH)
        add(f"{name} bias", 0.1, 20, PROBE_COUNT * PROBE_WIDTH)
        matrix(f"{name} speech", STATE, CHANNELS, 0.3)
        matrix(f"{name} torque", _VIEW, STATE, 0.2)
        matrix(f"{name} features", CANDIDATE_FEATURES, STATE, 0.5)
        matrix(f"{name} rivals", STATE, STATE, 0.1)
        block(f"{name}a")
        block(f"{name}b")
        add(f"{name} head", 0, STATE, HEAD)
    add("all:contact kinds", 0.3, KIND_COUNT, CONTACT_RANK)
    add("all:contact elements", 0.3, len(_RADIUS), CONTACT_RANK)
    for name in _ROUNDS:
        add(f"{name}:contact core", 0, CONTACT_RANK, CONTACT_RANK, CONTACT_KNOTS)
        add(f"{name}:contact pairs", 0, KIND_COUNT, KIND_COUNT, CONTACT_KNOTS)
    return found


def is_hidden_matrix(name: str) -> bool:
    """Whether a parameter maps one hidden layer to another, and so takes orthogonalised steps."""
    ends = ("gate", "up", "down", "static", "view", "shared probes", "speech", "torque", "rivals")
    return name.endswith((*ends, "features", "backbone"))


def derive_weights(parameters: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {name: value for name, value in parameters.items() if ":" not in name}
    for name in ("near", "far", "farther", *_ROUNDS[1:]):
        shared = parameters[f"{name}:element filters"]
        # Between residues a kind is a residue type, and all types share one part.
        shared = shared[:1] if name.startswith("far") else shared.index_select(0, _ELEMENT)
        filters = (parameters[f"{name}:kind filters"] + shared) @ (0.1 * _FILTER_BLUR)
        weights[f"{name} filters"] = filters.swapaxes(1, 2).contiguous()
    for name in _ROUNDS[1:]:
        own = parameters[f"{name}:own probes"]
        weights[f"{name} probes"] = torch.add(parameters[f"{name}:shared probes"], own, alpha=0.2)
    for name in ("rotamer scores", *(f"{name} head" for name in _ROUNDS)):
        weights[name] = 0.2 * parameters[name]
    kinds = parameters["all:contact kinds"] + parameters["all:contact elements"][_ELEMENT]
    # Which of two side chains comes first in the file must not matter.
    mutual = torch.zeros(KIND_COUNT, KIND_COUNT, 1)
    mutual[SIDE_CHAIN_KINDS, SIDE_CHAIN_KINDS] = 0.5
    for name in _ROUNDS:
        table = torch.tensordot(kinds, kinds @ parameters[f"{name}:contact core"], 1)
        table = 0.1 * (table + parameters[f"{name}:contact pairs"]) @ _CONTACT_BLUR + _WALL
        weights[f"{name} contacts"] = torch.lerp(table, table.swapaxes(0, 1), mutual).reshape(-1)
    return weights
