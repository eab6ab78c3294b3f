"""Kinds of file that the real examples lack, made from ubiquitin, and input that is refused."""

import gzip
import random

import gemmi
import numpy as np
import pytest
from plain_files import (
    INHIBITOR,
    PROTEASE,
    UBIQUITIN,
    atom_lines,
    backbone_of,
    by_residue,
    dihedral,
    hetero_line,
    moved,
    position,
    put,
    read_sites,
    save,
    text_of,
)

from rotamer_plugin import RotamerError, pack, read_structure
from rotamer_plugin.structure import read
from rotamer_plugin.structure.pdb_fields import (
    decode_number,
    read_decimals,
    serial_field,
    to_grid,
    write_decimals,
)

FRAGMENT = atom_lines(first=57, last=70)


def packed_lines(tmp_path, lines, **options):
    packed = pack(save(tmp_path / "in.pdb", lines), **options)
    return packed.structure.to_bytes().decode().splitlines()[:-1]


def coordinates(lines):
    return [line[30:54] for line in lines]


def renamed(lines, number, name):
    return [put(x, 17, name.ljust(4)) if int(x[22:26]) == number else x for x in lines]


@pytest.mark.parametrize("path", [UBIQUITIN, PROTEASE])
def test_an_unedited_file_comes_back_byte_for_byte(path):
    assert read_structure(path).to_bytes().decode() == text_of(path)


@pytest.mark.parametrize("path", [PROTEASE, INHIBITOR])
@pytest.mark.parametrize("name", ["out.pdb", "out.CIF", "out.cif.gz"])
def test_atoms_survive_every_format(tmp_path, path, name):
    read_structure(path).write(tmp_path / name)
    assert text_of(tmp_path / name).startswith("data_") == ("cif" in name.lower())
    assert read_sites(tmp_path / name) == read_sites(path)
    before, after = (read_structure(source).header for source in (path, tmp_path / name))
    assert (after.cell, after.space_group, after.links) == (
        before.cell,
        before.space_group,
        before.links,
    )


def test_header():
    header = read_structure(PROTEASE).header
    assert (header.resolution, header.space_group) == (1.54, "P 21 21 2")
    assert 0.1 < header.r_factor < 0.25
    assert read_structure(INHIBITOR).header.cell == (74.1, 23.4, 28.9, 90, 90, 90)


@pytest.mark.parametrize(
    ("number", "name"),
    [(68, name) for name in ("HID", "HIE", "HIP", "HSD", "HSE", "HSP", "HISH")]
    + [(58, "ASH"), (64, "GLH"), (64, "GLUP"), (63, "LYN"), (63, "LYSH"), (70, "CVAL")],
)
def test_protonation_names_are_packed_and_kept(tmp_path, number, name):
    lines = packed_lines(tmp_path, renamed(backbone_of(FRAGMENT), number, name))
    assert lines == renamed(packed_lines(tmp_path, backbone_of(FRAGMENT)), number, name)


@pytest.mark.parametrize("carbon", ["CH3", "C", "CA"])
def test_a_methylamide_cap_gives_psi(tmp_path, carbon):
    nitrogen, methyl = (position(line) for line in atom_lines(first=71, last=71)[:2])
    cap = [
        hetero_line(" N", "NME", 71, nitrogen, "N"),
        hetero_line(f" {carbon}", "NME", 71, methyl, "C"),
    ]
    assert [x[11:] for x in packed_lines(tmp_path, FRAGMENT + cap)[-2:]] == [x[11:] for x in cap]
    last = by_residue(read_sites(UBIQUITIN))["A70"]
    psi = np.degrees(read_structure(tmp_path / "in.pdb").scenes[0].torsions[-1, 1])
    assert psi == pytest.approx(dihedral(last["N"], last["CA"], last["C"], nitrogen))


@pytest.mark.parametrize(
    "fields",
    [
        ["9998 ", "9999 ", *(f"A00{digit} " for digit in "0123456789AB")],
        ["9998 ", "9999 ", *(f"{number:x} " for number in range(10000, 10012))],
        ["9998 ", "9999 ", *(f"{number:X} " for number in range(10000, 10012))],
        ["9998 ", "9999 ", *map(str, range(10000, 10012))],
    ],
    ids=["hybrid-36", "hexadecimal", "HEXADECIMAL", "five digits"],
)
def test_numbers_past_9999(tmp_path, fields):
    lines = [put(line, 22, fields[int(line[22:26]) - 57]) for line in FRAGMENT]
    result = packed_lines(tmp_path, lines, select="A:10010")
    assert [line[:27] for line in result] == [line[:27] for line in lines]
    assert {a[22:27] for a, b in zip(lines, result, strict=True) if a != b} == {fields[12]}
    read_structure(tmp_path / "in.pdb").write(tmp_path / "out.cif")
    assert [*by_residue(read_sites(tmp_path / "out.cif"))] == [f"A{n}" for n in range(9998, 10012)]


def test_serial_numbers_past_99999_are_hybrid_36():
    serials = np.array([1, 99999, 100000, 100035, 100036, 1_400_000])
    texts = [bytes(row).decode() for row in serial_field(serials)]
    assert texts[:5] == ["    1", "99999", "A0000", "A000Z", "A0010"]
    assert [decode_number(text, 5) for text in texts] == serials.tolist()


def test_decimals_agree_with_python():
    values = np.random.default_rng(0).uniform(-999, 9999, 2000) * np.repeat([1, 1e-3], 1000)
    grid = to_grid([b""] * len(values))
    assert write_decimals(grid, 0, 8, values, 3)
    texts = [bytes(row[:8]).decode() for row in grid]
    assert texts == [f"{value:z8.3f}" for value in values]
    assert read_decimals(grid, 0, 8).tolist() == [float(text) for text in texts]
    assert not write_decimals(grid, 0, 8, np.full(len(values), -1000.0), 3)
    junk = to_grid([b"1.2.3", b"1 2", b"-", b"", b"1-2", b"nan", b"1,5"])
    assert np.isnan(read_decimals(junk, 0, 8)).all()


def test_two_letter_chain_ids(tmp_path):
    lines = [put(line, 20, "HA") for line in FRAGMENT]
    assert packed_lines(tmp_path, lines) == [
        put(x, 20, "HA") for x in packed_lines(tmp_path, FRAGMENT)
    ]
    assert set(read_structure(save(tmp_path / "in.pdb", lines)).atoms.chain) == {"HA"}


def test_an_unknown_residue_is_left_alone_but_can_be_given_a_type(tmp_path):
    source = save(tmp_path / "unk.pdb", renamed(backbone_of(FRAGMENT), 61, "UNK"))
    report = pack(source).report
    assert "skipped, not a standard amino acid: UNK A:61" in str(report)
    assert report.models[0].breaks() == []
    threaded = pack(source, sequence="SDYNIQKESTLHLV").structure.to_bytes().decode().splitlines()
    assert threaded[:-1] == packed_lines(tmp_path, backbone_of(FRAGMENT))


@pytest.mark.parametrize("format", ["pdb", "cif"])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("MODEL.PDB", bytes),
        ("model", bytes),
        ("model.txt", gzip.compress),
        ("model.gz", bytes),
        ("windows", lambda text: text.replace(b"\n", b"\r\n")),
        ("mac", lambda text: text.replace(b"\n", b"\r")),
        ("mark", lambda text: b"\xef\xbb\xbf" + text),
        ("unended", lambda text: b"\n\n" + text.rstrip()),
    ],
)
def test_how_a_file_was_saved_does_not_matter(tmp_path, format, name, change):
    text = read_structure(save(tmp_path / "in.pdb", FRAGMENT)).to_bytes(format)
    (tmp_path / "clean").write_bytes(text)
    (tmp_path / name).write_bytes(change(text))
    outputs = [pack(tmp_path / n).structure.to_bytes().split() for n in ("clean", name)]
    assert outputs[0] == outputs[1]


def test_records_follow_new_serial_numbers(tmp_path):
    def bonds(lines):
        names = {x[6:11]: x[12:27] for x in lines if x.startswith(("ATOM", "HETATM"))}
        records = (x.rstrip() for x in lines if x.startswith("CONECT"))
        return [[names[x[at : at + 5]] for at in range(6, len(x), 5)] for x in records]

    lines = backbone_of(text_of(PROTEASE).splitlines())
    result = packed_lines(tmp_path, lines)
    serials = [int(x[6:11]) for x in result if x.startswith(("ATOM", "HETATM", "TER"))]
    assert serials == list(range(1, len(serials) + 1))
    assert bonds(result) == bonds(lines) != []


@pytest.mark.parametrize("format", ["pdb", "cif"])
def test_only_unmoved_atoms_keep_their_ellipsoids(tmp_path, format):
    lines = []
    for line in FRAGMENT:
        tensor = f"{int(line[6:11]):7}{100:7}{100:7}{0:7}{0:7}{0:7}"
        lines += [line, put(put(line, 0, "ANISOU"), 28, tensor)]
    source, target = tmp_path / f"in.{format}", tmp_path / f"out.{format}"
    read_structure(save(tmp_path / "ellipsoids.pdb", lines)).write(source)
    pack(source, mutate="A:57:TRP").write(target)
    serial = {tuple(position(line)): int(line[6:11]) for line in FRAGMENT}
    written = gemmi.read_structure(str(target))
    atoms = [site.atom for site in written[0].all()]
    expected = [serial.get(tuple(atom.pos.tolist()), 0) for atom in atoms]
    assert [round(1e4 * atom.aniso.u11) for atom in atoms] == expected
    assert 0 < expected.count(0) < len(expected)


def test_end_parts_frames_but_not_a_joined_ligand(tmp_path):
    assert len(read_structure(save(tmp_path / "a.pdb", [*FRAGMENT, "END", *FRAGMENT])).models) == 2
    ligand = hetero_line("ZN", "ZN", 99, (0, 0, 0), "ZN")
    (scene,) = read_structure(save(tmp_path / "b.pdb", [*FRAGMENT, "END", ligand])).scenes
    assert scene.obstacle_element.tolist() == [30]


@pytest.mark.parametrize(
    ("name", "residue", "number"),
    [
        ("CA", "CA", 20),
        (" CA", "LIG", 6),
        ("FE", "HEM", 26),
        (" NA", "HEM", 7),
        (" SOD", "SOD", 11),
    ],
)
def test_elements_come_from_names_when_the_column_is_empty(tmp_path, name, residue, number):
    source = save(tmp_path / "in.pdb", [hetero_line(name, residue, 1, (0, 0, 0), "")])
    assert read_structure(source).atoms.element.tolist() == [number]


def test_a_ligand_with_backbone_names_is_not_part_of_the_chain(tmp_path):
    ligands = [
        moved(put(put(x, 0, "HETATM"), 17, f"{name} A{number:4}"), position(x) + number)
        for name, number in (("SAH", 100), ("GLU", 200))
        for x in atom_lines(first=64, last=64)
    ]
    packed = pack(save(tmp_path / "in.pdb", FRAGMENT + ligands), sequence="SDYNIQKESTLHLV")
    assert packed.structure.to_bytes().decode().splitlines()[-len(ligands) - 1 : -1] == ligands
    (report,) = packed.report.to_dict()["models"]
    assert report["breaks"] == []
    assert [row["reason"] for row in report["residues"][14:]] == [
        "free amino acid, treated as a ligand"
    ]


def test_a_residue_without_its_carbonyl_oxygen_is_packed_and_gains_none(tmp_path):
    lines = [line for line in backbone_of(FRAGMENT) if line[12:16] != " O  "]
    assert len(packed_lines(tmp_path, lines)) == len(FRAGMENT) - 14


def test_placeholder_side_chains_are_rebuilt(tmp_path):
    lines = atom_lines(last=75)
    backbone = set(backbone_of(lines))
    piled = [line if line in backbone else moved(line, (0, 0, 0)) for line in lines]
    assert packed_lines(tmp_path, piled, only_missing=True) == packed_lines(tmp_path, lines)


def test_objects_of_gemmi_and_openmm_are_read_and_left_unchanged():
    from openmm import app
    from pdbfixer import PDBFixer

    expected = pack(UBIQUITIN).structure.atoms
    file = app.PDBFile(str(UBIQUITIN))
    original = gemmi.read_structure(str(UBIQUITIN))
    text = original.make_pdb_string()
    for source in (original, app.Modeller(file.topology, file.positions), PDBFixer(str(UBIQUITIN))):
        atoms = pack(source).structure.atoms
        assert (atoms.name == expected.name).all()
        assert (atoms.number == expected.number).all()
        np.testing.assert_allclose(atoms.xyz, expected.xyz, atol=2e-3)
    assert original.make_pdb_string() == text


PDB_TEXT = "\n".join([*FRAGMENT, "END\n"]).encode()
CIF_TEXT = text_of(INHIBITOR).encode()
LAST_CIF_ROW = CIF_TEXT.rindex(b"\nATOM ")
REFUSED = {
    "empty": (b"", "is empty"),
    "prose": (b"Dear colleague,\n", "holds no atoms"),
    "binary": (bytes(range(256)), "binary"),
    "utf-16": (PDB_TEXT.decode().encode("utf-16"), "UTF-16"),
    "cut in x": (PDB_TEXT[: 81 * 20 + 35], "line 21 .*truncated"),
    "cut in B": (PDB_TEXT[: 81 * 20 + 63], "line 21 .*truncated"),
    "cut gzip": (gzip.compress(PDB_TEXT)[:500], "truncated"),
    "cut mmCIF": (CIF_TEXT[: LAST_CIF_ROW + 30], "truncated"),
    "no atom_site": (b"data_x\n_cell.length_a 1\n", "holds no atoms"),
    "mixed loop": (CIF_TEXT.replace(b"_atom_site.group_PDB", b"_site.group_PDB"), "mixes"),
    "NaN": (PDB_TEXT.replace(FRAGMENT[3][30:38].encode(), b"     nan"), "line 4 .O SER A 57"),
    "NaN in mmCIF": (CIF_TEXT.replace(b" 32.231", b" nan"), "N of ARG A:1 .*not a number"),
    "indented": (PDB_TEXT.replace(b"\nATOM", b"\n ATOM", 1), "line 2 is indented"),
    "pile": ("\n".join(moved(x, (1, 1, 1)) for x in FRAGMENT).encode(), "on top of each other"),
    "copy": (
        PDB_TEXT + "\n".join(put(x, 21, "B") for x in FRAGMENT).encode(),
        r"A:\d+ and .* B:\d+ lie on top",
    ),
    "water": (hetero_line(" O", "HOH", 1, (0, 0, 0), "O").encode(), "no amino acids"),
    "many lines": (b"\n" * (read.MAX_LINES + 1) + PDB_TEXT, "past the limit"),
    "gzip bomb": (gzip.compress(b"A" * 10**7) * 1000, "past the limit of 100 MB"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_bad_input_is_refused_by_name(tmp_path, kind):
    text, message = REFUSED[kind]
    (tmp_path / "bad.pdb").write_bytes(text)
    with pytest.raises(RotamerError, match=f"bad.pdb: .*{message}"):
        pack(tmp_path / "bad.pdb")


def damage(text, generator):
    lines = text.splitlines()
    for _ in range(generator.choice([1, 2, 8])):
        at, other = generator.randrange(len(lines)), generator.choice(lines)
        line, column = lines[at], generator.randrange(81)
        junk = bytes(
            generator.choices(b" \t0129.-+*?'\"#_;ABHNTXaz\xe9", k=generator.randint(1, 4))
        )
        lines[at : at + 1] = generator.choice(
            [
                [],
                [line, other],
                [line[:column]],
                [line[:column] + junk + line[column + len(junk) :]],
                [line[:column] + junk + line[column + len(junk) :]],
                [line[:column] + other[column:]],
                [
                    line,
                    generator.choice([b"TER", b"END", b"MODEL", b"ENDMDL", b"ANISOU", b"LINK  "]),
                ],
            ]
        )
    return b"\n".join(lines) + b"\n"


def fuzz(folder, seeds):
    """Return how many damaged files were packed. The others must be refused, and none may crash."""
    small = read_structure(INHIBITOR)
    small = small.without(~np.isin(small.atoms.number, [4, 5, 6, 7, 8, 54, 55, 56, 101]))
    pdb = b"".join(x for x in small.to_bytes("pdb").splitlines(True) if not x.startswith(b"REMARK"))
    (folder / "small.pdb").write_bytes(pdb)
    texts, packed = [pdb, pdb, read_structure(folder / "small.pdb").to_bytes("cif")], 0
    options = [{}, {"only_missing": True}, {"mutate": "A:5:TRP"}, {"samples": 2}]
    for seed in seeds:
        generator = random.Random(seed)
        (folder / "fuzz").write_bytes(damage(generator.choice(texts), generator))
        try:
            result = pack(folder / "fuzz", **generator.choice(options))
            assert str(result.report)
            assert result.report.to_dict()["models"]
            assert np.isfinite(result.structure.atoms.xyz).all()
            (folder / "out").write_bytes(
                result.structure.to_bytes(generator.choice(["pdb", "cif"]))
            )
        except RotamerError:
            continue
        assert len(read_structure(folder / "out").atoms) == len(result.structure.atoms)
        packed += 1
    return packed


def test_damaged_files_are_packed_or_refused(tmp_path):
    assert 30 < fuzz(tmp_path, range(150)) < 140
