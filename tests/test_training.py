import shutil
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from rotamer_plugin import RotamerError, cli, train  # noqa: E402
from rotamer_plugin.energy.candidates import read_prior  # noqa: E402
from rotamer_plugin.learned import layers  # noqa: E402
from rotamer_plugin.learned.backend import Backend  # noqa: E402
from rotamer_plugin.learned.network import Network  # noqa: E402
from rotamer_plugin.learned.weights import load_weights  # noqa: E402
from rotamer_plugin.training import run  # noqa: E402
from rotamer_plugin.training.backend import TorchBackend  # noqa: E402
from rotamer_plugin.training.batches import Batches  # noqa: E402
from rotamer_plugin.training.examples import read_examples  # noqa: E402
from rotamer_plugin.training.held_out import fit_calibration  # noqa: E402

STRUCTURES = Path(__file__).parent.parent / "examples" / "structures"


@pytest.fixture(scope="module")
def batches():
    return Batches(read_examples(STRUCTURES))


def rounds(ops, arrays, scene):
    table = load_weights().table
    return Network(ops, arrays, table, scene, read_prior(scene, table)).run()


@pytest.mark.parametrize("seed", range(4))
def test_training_and_inference_compute_the_same(batches, seed):
    scene, arrays = batches.draw(250, [seed]).scene, load_weights().arrays
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    both = rounds(Backend(), arrays, scene), rounds(TorchBackend(), tensors, scene)
    for ours, theirs in zip(*both, strict=True):
        np.testing.assert_array_equal(ours.entry, theirs.entry)
        for name in ("chi", "sigma", "bend", "self_energy"):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3)
        assert ours.pair_energy.sum() == pytest.approx(float(theirs.pair_energy.sum()), abs=0.1)


def test_gradient_through_contacts_and_sweeps_equals_differences(batches):
    scene, arrays = batches.draw(1, [0]).scene, load_weights().arrays
    table = torch.tensor(arrays["0 contacts"], requires_grad=True)

    def loss(contacts):
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        first = rounds(TorchBackend(), tensors | {"0 contacts": contacts}, scene)[0]
        return first.log_belief[first.offsets[:-1]].sum()

    (gradient,) = torch.autograd.grad(loss(table), table)
    step = 0.02 * gradient / gradient.norm()
    change = (loss(table + step) - loss(table - step)).item() / 2
    assert change == pytest.approx(float(gradient @ step), rel=0.02)


@pytest.mark.parametrize(
    ("name", "shapes", "plan", "formula"),
    [
        ("gate", [(4, 9), (4, 9)], [], lambda a, b: a.relu() * b),
        ("normalise", [(4, 9)], [], lambda a: torch.nn.functional.rms_norm(a, [9], eps=1e-5)),
        (
            "pool",
            [(4, 9), (4, 1)],
            [np.array([0, 2, 4])],
            lambda a, b: (a * b).view(2, 2, 9).sum(1),
        ),
    ],
)
def test_layers_and_their_adjoints_equal_torch(name, shapes, plan, formula):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    kernels = getattr(layers, name), getattr(layers, f"{name}_adjoint")
    (ours,), theirs = TorchBackend().apply(*kernels, inputs, plan), formula(*inputs)
    seed = torch.randn_like(theirs)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, seed) for out in (ours, theirs)))


def test_a_run_learns_and_neither_threads_nor_resuming_change_it(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "PART_RESIDUES", 1)
    monkeypatch.setattr(run, "CHECKPOINT_STEPS", 8)
    monkeypatch.setattr("rotamer_plugin.training.optimiser.WARM_UP", 4)
    log = train(STRUCTURES, tmp_path / "whole.npz", steps=24, threads=1, valid=STRUCTURES)
    assert log[-1]["loss"] < log[0]["loss"] - 0.1 and log[-1]["recovery"] > 40
    step = run._Trainer.step

    def interrupted(trainer, number, *rest):
        if number == 11:
            raise KeyboardInterrupt
        return step(trainer, number, *rest)

    command = [
        "train",
        STRUCTURES,
        "-o",
        tmp_path / "cut.npz",
        "--steps",
        24,
        "--valid",
        STRUCTURES,
    ]
    with monkeypatch.context() as patch:
        patch.setattr(run._Trainer, "step", interrupted)
        assert cli.main(list(map(str, command))) == 130
    with pytest.raises(RotamerError, match="another seed"):
        train(STRUCTURES, tmp_path / "cut.npz", steps=24, seed=1)
    assert cli.main(list(map(str, command))) == 0
    assert (tmp_path / "cut.npz").read_bytes() == (tmp_path / "whole.npz").read_bytes()
    assert load_weights(tmp_path / "cut.npz").arrays.keys() == load_weights().arrays.keys()


def test_calibration_recovers_a_known_bias():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 40_000)
    right = rng.random(len(odds)) < 1 / (1 + np.exp(0.3 - 0.7 * odds))
    assert fit_calibration(1 / (1 + np.exp(-odds)), right) == pytest.approx((0.7, -0.3), abs=0.04)


def test_a_chain_list_as_a_spreadsheet_saves_it(tmp_path, capsys):
    path = tmp_path / "chains.tsv"
    path.write_bytes(b"\xef\xbb\xbfPDB \tChain\r\n\t\r\n 1UBI \tA \r\n9zzz\tA\r\n")
    (example,) = read_examples(STRUCTURES, path)
    assert [len(chain) for chain in example.chains] == [76]
    assert "no file for 1 entries: 9zzz" in capsys.readouterr().err


def test_a_chain_list_may_name_any_file_in_any_column(tmp_path):
    shutil.copy(STRUCTURES / "4e43.pdb.gz", tmp_path / "dimer.pdb.gz")
    shutil.copy(STRUCTURES / "1ubi.pdb", tmp_path)
    rows = ["chain\tnote\tpdb\tcluster30", "A\t\tdimer\t7", "B\ta copy\tdimer\t7", "A\t\t1ubi\t8"]
    (tmp_path / "chains.tsv").write_text("\n".join(rows))
    _, dimer = read_examples(tmp_path, tmp_path / "chains.tsv")
    _, unlisted = read_examples(tmp_path)
    assert dimer.shares == pytest.approx([share * 2**-0.25 for share in unlisted.shares[:2]])
