"""Partial packing, mutation, threading, templates and context, checked on the written files."""

import contextlib
import random

import gemmi
import numpy as np
import pytest
from plain_files import (
    BACKBONE,
    HEAVY_ATOMS,
    INHIBITOR,
    PROTEASE,
    UBIQUITIN,
    atom_lines,
    backbone_of,
    by_residue,
    dihedral,
    distance,
    hetero_line,
    is_left_handed,
    moved,
    moved_places,
    position,
    put,
    read_sites,
    save,
    text_of,
)
from scipy.spatial import KDTree

from rotamer_plugin import RotamerError, compare, pack, read_structure
from rotamer_plugin.packing.mutation import read_mutations
from rotamer_plugin.structure.crystal import with_crystal_neighbours
from rotamer_plugin.structure.selection import select_residues

SEQUENCE = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
NATIVE = read_sites(UBIQUITIN)


@pytest.fixture
def run(tmp_path):
    """Pack a file or a list of records. Return the written atoms, and the report's rows."""

    def run(source, name="out.pdb", **options):
        source = save(tmp_path / "in.pdb", source) if isinstance(source, list) else source
        packed = pack(source, **options)
        packed.write(tmp_path / name)
        rows = packed.report.to_dict()["models"][0]["residues"]
        places = (f"{row['chain']}{row['number']}{row['icode']}" for row in rows)
        return read_sites(tmp_path / name), dict(zip(places, rows, strict=True))

    return run


def packed_places(rows):
    return {place for place, row in rows.items() if row["status"] == "packed"}


def chain_a(*numbers):
    return {f"A{number}" for number in numbers}


def test_a_bare_backbone_gets_whole_l_side_chains_and_does_not_move(run, tmp_path):
    sites, rows = run(backbone_of(atom_lines()))
    assert set(read_sites(tmp_path / "in.pdb")) <= set(sites)
    for place, atoms in by_residue(sites).items():
        assert len(atoms) == HEAVY_ATOMS[rows[place]["name"]]
        assert "CB" not in atoms or is_left_handed(atoms)
        if "CG" in atoms:
            chi1 = dihedral(*(atoms[name] for name in ("N", "CA", "CB", "CG")))
            assert abs((rows[place]["chi"][0] - chi1 + 180) % 360 - 180) < 0.3
            assert 0 < rows[place]["confidence"] <= 1
    assert compare(UBIQUITIN, tmp_path / "out.pdb").accuracy()["chi1"] > 70


def test_only_missing_keeps_the_atoms_that_are_there(run, tmp_path):
    cut = {(6, "NZ"), (6, "CE"), (45, "CD2"), (45, "CE2"), (45, "CZ"), (3, "CG2"), (42, "CG")}
    lines = [x for x in atom_lines() if (int(x[22:26]), x[12:16].strip()) not in cut]
    sites, rows = run(lines, only_missing=True)
    assert packed_places(rows) == chain_a(3, 6, 42, 45)
    lost = set(read_sites(tmp_path / "in.pdb")) - set(sites)
    assert {site.place for site in lost} == {"A42"}  # Its atoms past the gap hung on nothing.
    built, native = by_residue(sites), by_residue(NATIVE)
    assert all(built[place].keys() == native[place].keys() for place in built)
    assert distance(built["A45"]["CZ"], native["A45"]["CZ"]) < 0.4
    assert distance(built["A3"]["CG2"], native["A3"]["CG2"]) < 0.4


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("A:42", chain_a(42)),
        (" A : 42", chain_a(42)),
        ("A:3-5,8", chain_a(3, 4, 5, 8)),
        (["4", "A:70-71"], chain_a(4, 70, 71)),
        ("A", chain_a(*range(1, 77))),
        ("PHE", chain_a(4, 45)),
    ],
)
def test_only_the_selection_moves(run, selection, expected):
    sites, rows = run(UBIQUITIN, select=selection)
    assert packed_places(rows) == expected
    assert moved_places(NATIVE, sites) == {p for p in expected if rows[p]["name"] != "GLY"}
    sites, rows = run(UBIQUITIN, fix=selection)
    assert packed_places(rows) == rows.keys() - expected
    assert not moved_places(NATIVE, sites) & expected


def test_selection_by_insertion_code_and_negative_number(run):
    fields = ["  -2 ", "  -1 ", "   0 ", "   1 ", "   1A", "   1B", "   2 ", "   3 "]
    lines = [put(x, 22, fields[int(x[22:26]) - 1]) for x in atom_lines(last=8)]
    for selection, expected in [
        ("A:1", ["1"]),
        ("A:1a", ["1A"]),
        ("A:-2--1", ["-2", "-1"]),
        ("A:1A-2", ["1A", "1B", "2"]),
        ("A:0-1", ["0", "1", "1A", "1B"]),
    ]:
        assert packed_places(run(lines, select=selection)[1]) == chain_a(*expected)


def test_selection_by_distance_from_a_ligand(run):
    sites = read_sites(PROTEASE)
    ligand = KDTree([site.xyz for site in sites if site.residue == "ACT"])
    near = {s.place for s in sites if s.residue in HEAVY_ATOMS and ligand.query(s.xyz)[0] < 5}
    assert packed_places(run(PROTEASE, select="within 5 of ACT")[1]) == near != set()


@pytest.mark.parametrize(
    "selection", ["B", "A:500", "A:9-3", "A:5,B:5", "HOH", "", "within 5 of X"]
)
@pytest.mark.parametrize("option", ["select", "fix"])
def test_a_selection_that_matches_nothing_is_an_error(option, selection):
    with pytest.raises(RotamerError, match=r"1ubi\.pdb: the selection .* matches no"):
        pack(UBIQUITIN, **{option: selection})


@pytest.mark.parametrize("mutation", ["A:43:TRP", "A:L43W", "l43w", "A:43:W", "A:Leu43Trp"])
def test_a_mutation_repacks_its_shell_and_nothing_else(run, mutation):
    sites, rows = run(UBIQUITIN, mutate=mutation)
    assert {site.residue for site in sites if site.place == "A43"} == {"TRP"}
    atoms, native = by_residue(sites)["A43"], by_residue(NATIVE)
    assert len(atoms) == 14
    assert is_left_handed(atoms)
    assert rows["A43"]["reason"] == "mutated from LEU"
    assert chain_a(43, 50, 67) <= moved_places(NATIVE, sites) <= packed_places(rows)
    for place in packed_places(rows):
        assert min(distance(xyz, native["A43"]["CB"]) for xyz in native[place].values()) < 9.2
    assert {s.xyz for s in NATIVE if s.name in BACKBONE} <= {site.xyz for site in sites}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mutate": "A:K43W"}, "expects K, but the residue is LEU A:43"),
        ({"mutate": "A:100:TRP"}, "matches no amino acid"),
        ({"mutate": "A:43:XYZ"}, "not a mutation"),
        ({"mutate": ["A:43:TRP", "A:L43A"]}, "two mutations"),
        ({"mutate": "A:43:TRP", "fix": "A:40-50"}, "both mutated and fixed"),
        ({"sequence": SEQUENCE[1:]}, "76 amino acids.*75 letters"),
        ({"sequence": "B" + SEQUENCE[1:]}, "B for MET A:1"),
        ({"keep_template": True}, "no template"),
    ],
)
def test_impossible_requests(options, message):
    with pytest.raises(RotamerError, match=message):
        pack(UBIQUITIN, **options)


def test_garbled_selections_and_mutations_are_understood_or_refused():
    model, generator = read_structure(UBIQUITIN).models[0], random.Random(0)
    pieces = ["A", "A:", ":", "4", "43", "-", ",", " ", "L", "W", "TRP", "within ", " of ", "."]
    pieces += ["9" * 12, "\u00b2", "\u0131", "\n"]
    understood = 0
    for _ in range(3000):
        text = "".join(generator.choices(pieces, k=generator.randint(1, 5)))
        for parse in (select_residues, read_mutations):
            with contextlib.suppress(RotamerError):
                understood += len(parse(model, text)) == len(model.residues)
    assert 100 < understood < 1500


def test_a_mutation_without_a_chain_must_be_unambiguous():
    with pytest.raises(RotamerError, match="several residues"):
        pack(PROTEASE, mutate="I50V")


def test_proline_and_glycine_in_both_directions(run):
    sites, _ = run(UBIQUITIN, mutate=["A:P19G", "A:G47A", "A:E24P", "A:P38L", "A:V5G", "A:G75P"])
    residues = by_residue(sites)
    for number, name in (
        (19, "GLY"),
        (47, "ALA"),
        (24, "PRO"),
        (38, "LEU"),
        (5, "GLY"),
        (75, "PRO"),
    ):
        atoms = residues[f"A{number}"]
        assert len(atoms) == HEAVY_ATOMS[name]
        assert name == "GLY" or is_left_handed(atoms)
        assert name != "PRO" or distance(atoms["N"], atoms["CD"]) == pytest.approx(1.47, abs=0.03)


@pytest.fixture(scope="module")
def protonated(tmp_path_factory):
    from openmm import Platform, app

    path = tmp_path_factory.mktemp("hydrogens") / "protonated.pdb"
    file = app.PDBFile(str(save(path, atom_lines())))
    modeller = app.Modeller(file.topology, file.positions)
    modeller.addHydrogens(platform=Platform.getPlatformByName("Reference"))
    with path.open("w") as stream:
        app.PDBFile.writeFile(modeller.topology, modeller.positions, stream)
    return path


def test_mutants_in_a_model_with_hydrogens_get_theirs(run, protonated, tmp_path):
    from openmm import app

    letters = "M" + ("ACDEFGHIKLMNPQRSTVWY" * 4)[:74] + "G"
    sites, rows = run(protonated, sequence=letters)
    topology = app.PDBFile(str(tmp_path / "out.pdb")).topology
    assert not app.ForceField("amber14-all.xml").getUnmatchedResidues(topology)
    residues, deposited = by_residue(sites), by_residue(read_sites(INHIBITOR))["A4"]
    reference_turn = dihedral(*(deposited[name] for name in ("CG", "CA", "CB", "HB2")))
    for first, second in topology.bonds():
        if (first.residue is second.residue) and "H" in (
            first.element.symbol,
            second.element.symbol,
        ):
            atoms = residues[f"A{first.residue.id}"]
            assert 0.9 < distance(atoms[first.name], atoms[second.name]) < 1.4
    for place, atoms in residues.items():
        hydrogens = [xyz for name, xyz in atoms.items() if name[0] == "H"]
        assert KDTree(hydrogens).query(hydrogens, 2)[0][:, 1].min() > 1.0
        if "HB2" in atoms and "CG" in atoms and rows[place]["reason"].startswith("mutated"):
            turn = dihedral(*(atoms[name] for name in ("CG", "CA", "CB", "HB2")))
            assert turn == pytest.approx(reference_turn, abs=10)


@pytest.mark.parametrize("name", ["out.pdb", "out.cif"])
def test_mutating_a_cystine_frees_its_partner(run, tmp_path, name):
    source = tmp_path / f"in{name[3:]}"
    read_structure(INHIBITOR).write(source)
    sites, rows = run(source, name, mutate="A:C14A")
    assert rows["A38"]["reason"] == "freed from a disulfide"
    assert "HG" in by_residue(sites)["A38"]
    written = gemmi.read_structure(str(tmp_path / name))
    assert {bond.partner1.res_id.seqid.num for bond in written.connections} == {5, 30}
    assert written.entities[0].full_sequence[12:15] == ["PRO", "ALA", "LYS"]


@pytest.mark.parametrize("name", ["out.pdb", "out.cif"])
def test_sequence_records_follow_in_one_chain_of_two(run, tmp_path, name):
    source, structure = tmp_path / f"in{name[3:]}", read_structure(PROTEASE)
    atoms = structure.atoms
    structure.without(np.isin(atoms.number, [1, 2, 40, 41]) & (atoms.chain != "C")).write(source)
    run(source, name, mutate=["B:G49A", "B:L10F"])
    sequences = []
    for path in (source, tmp_path / name):
        written = gemmi.read_structure(str(path))
        written.setup_entities()
        entities = (written.get_entity_of(written[0][chain].get_polymer()) for chain in "AB")
        sequences.append([list(entity.full_sequence) for entity in entities])
    sequences[0][1][48], sequences[0][1][9] = "ALA", "PHE"
    assert sequences[0] == sequences[1]
    ends = [
        end for s in written.sheets for strand in s.strands for end in (strand.start, strand.end)
    ]
    assert {e.res_id.name for e in ends if (e.chain_name, e.res_id.seqid.num) == ("B", 10)} == {
        "PHE"
    }


def test_selenomethionine_can_become_methionine(run):
    lines = [
        put(put(x, 0, "HETATM"), 17, "MSE").replace(" SD ", "SE  ") if x[22:26] == "   1" else x
        for x in atom_lines()
    ]
    assert run(lines, sequence=SEQUENCE)[1]["A1"]["status"] == "skipped"
    assert len(by_residue(run(lines, mutate="A:M1M")[0])["A1"].keys() - {"SE"}) == 8


def test_lower_case_keeps_and_upper_case_packs(run, tmp_path):
    letters = SEQUENCE[:10].lower() + "W" + SEQUENCE[11:40] + SEQUENCE[40:].lower()
    fasta = tmp_path / "sequence.fasta"
    fasta.write_bytes(f"\ufeff>design 1\r\n{letters[:50]}\r\n{letters[50:]}*\r\n".encode())
    sites, rows = run(UBIQUITIN, sequence=fasta)
    assert packed_places(rows) == chain_a(*range(11, 41))
    assert moved_places(NATIVE, sites) == packed_places(rows) - {"A35"}
    assert rows["A11"]["name"] == "TRP"


def test_a_template_gives_its_angles_through_an_alignment(run, tmp_path):
    kept = [x for x in atom_lines(first=3) if not 30 <= int(x[22:26]) <= 32]
    renumbered = [moved(put(x, 21, f"T{int(x[22:26]) + 100:4}"), position(x) + 50) for x in kept]
    template, backbone = save(tmp_path / "template.pdb", renumbered), backbone_of(atom_lines())
    recoveries = []
    for options in ({}, {"template": template}, {"template": template, "keep_template": True}):
        _, rows = run(backbone, **options)
        comparison = compare(UBIQUITIN, tmp_path / "out.pdb")
        recoveries.append(comparison.accuracy()["recovery"])
    assert recoveries[0] < recoveries[1] < recoveries[2]
    taken = {place for place, row in rows.items() if "template" in row["reason"]}
    assert taken == {p for p, row in rows.items() if row["chi"]} - chain_a(1, 2, 30, 31, 32)
    errors = {row["residue"].split()[1].replace(":", ""): row for row in comparison.residues()}
    assert max(errors[place]["chi1_error"] for place in taken & errors.keys()) < 0.5
    with pytest.raises(RotamerError, match="shares no side chain"):
        pack(UBIQUITIN, template=tmp_path / "in.pdb")


def test_a_frame_is_avoided_and_not_written(run, tmp_path):
    backbone = backbone_of(atom_lines())
    tip = by_residue(run(backbone)[0])["A63"]["CE"]
    frame = save(tmp_path / "frame.pdb", [hetero_line(" C1", "LIG", 1, tip, "C")])
    sites, _ = run(backbone, frame=frame)
    assert "LIG" not in {site.residue for site in sites}
    assert KDTree([site.xyz for site in sites]).query(tip)[0] > 2.2


def test_a_clash_with_a_ligand_is_not_taken_for_a_bond(run):
    atoms = by_residue(NATIVE)["A63"]
    outward = (atoms["NZ"] - atoms["CD"]) / distance(atoms["NZ"], atoms["CD"])
    for offset, status in ((1.4 * outward, "held"), (-1.4 * outward, "packed")):
        ligand = hetero_line(" C1", "LIG", 99, atoms["NZ"] + offset, "C")
        assert run([*atom_lines(), ligand])[1]["A63"]["status"] == status


def test_waters_never_block_a_mutation_and_go_only_when_asked(run):
    dry, _ = run(atom_lines(), mutate="A:28:TRP")
    ring = by_residue(dry)["A28"]
    lines = [*atom_lines(), hetero_line(" O", "HOH", 99, ring["CD2"] + 0.3, "O")]
    lines.append(hetero_line(" O", "HOH", 100, (0, 0, 0), "O"))
    wet, _ = run(lines, mutate="A:28:TRP")
    assert wet[:-2] == dry
    dropped, _ = run(lines, mutate="A:28:TRP", drop_clashing_waters=True)
    assert dropped == [*dry, wet[-1]]


def test_the_report_lists_clashes_with_waters_and_ligands(tmp_path):
    atoms = by_residue(NATIVE)["A63"]
    others = [
        hetero_line(" O", "HOH", 99, atoms["NZ"] + 0.5, "O"),
        hetero_line(" C1", "LIG", 100, atoms["CG"] + 0.5, "C"),
    ]
    report = pack(save(tmp_path / "in.pdb", atom_lines() + others), fix="A:63").report
    clashes = [c for c in report.to_dict()["models"][0]["clashes"] if c["distance"] == 0.87]
    assert {(c["atom"], c["other"], c["with"]) for c in clashes} == {
        ("LYS A:63 NZ", "HOH A:99 O", "water"),
        ("LYS A:63 CG", "LIG A:100 C1", "ligand"),
    }
    assert "LYS A:63 NZ - HOH A:99 O (0.87)" in str(report)


def test_crystal_neighbours_are_those_that_gemmi_finds():
    structure = read_structure(UBIQUITIN)
    scene = structure.scenes[0]
    larger, origin = with_crystal_neighbours(scene, structure.header, "", reach=10.0)
    reference = gemmi.read_structure(str(UBIQUITIN))
    search = gemmi.NeighborSearch(reference[0], reference.cell, 10).populate()
    own = [residue["CA"][0].pos for residue in reference[0]["A"].get_polymer()]
    expected = [
        reference.cell.find_nearest_pbc_position(centre, mark.pos, 0).tolist()
        for centre in own
        for mark in search.find_atoms(centre, radius=10.0)
        if mark.to_cra(reference[0]).atom.name == "CA"
    ]
    found = larger.xyz[:, 1]
    assert len(found) > len(scene)
    assert KDTree(found).query(expected)[0].max() < 0.02
    assert KDTree(expected).query(found)[0].max() < 0.02
    assert (larger.types == scene.types[origin]).all()


def test_an_assembly_that_holds_a_mate_has_no_neighbour_twice(tmp_path):
    cell = [line for line in text_of(UBIQUITIN).splitlines() if line.startswith("CRYST1")]
    edge = np.array([0, 0, float(cell[0][24:33])])
    mate = [moved(put(line, 21, "B"), position(line) + edge) for line in atom_lines()]
    structure = read_structure(save(tmp_path / "pair.pdb", cell + atom_lines() + mate))
    larger, _ = with_crystal_neighbours(structure.scenes[0], structure.header, "")
    assert len(larger) > 2 * 76
    assert not KDTree(larger.xyz[:, 1]).query_pairs(3.0)
    linked = np.flatnonzero(larger.following >= 0)
    bonds = larger.xyz[linked, 2] - larger.xyz[larger.following[linked], 0]
    assert np.linalg.norm(bonds, axis=1) == pytest.approx(1.33, abs=0.1)


def test_symmetry_keeps_side_chains_out_of_the_neighbours(run, tmp_path):
    def contacts(**options):
        sites, _ = run(backbone_of(lines), **options)
        assert len(sites) == 601
        packed = gemmi.read_structure(str(tmp_path / "out.pdb"))
        search = gemmi.NeighborSearch(packed[0], packed.cell, 5).populate()
        return sum(pair.image_idx > 0 for pair in gemmi.ContactSearch(2.4).find_contacts(search))

    cell = [line for line in text_of(UBIQUITIN).splitlines() if line.startswith("CRYST1")]
    lines = cell + atom_lines()
    assert contacts(symmetry=True) < contacts()
    for header, message in (([], "no unit cell"), ([put(cell[0], 6, "   10.000")], "overlaps")):
        with pytest.raises(RotamerError, match=message):
            run(header + atom_lines(), symmetry=True)


@pytest.mark.parametrize(("source", "name"), [(UBIQUITIN, "out.pdb"), (INHIBITOR, "out.cif")])
def test_samples_are_seeded_models_of_one_backbone(run, source, name):
    original = read_sites(source)
    sites, _ = run(source, name, samples=3, seed=5)
    models = [[site[1:] for site in sites if site.model == index] for index in range(3)]
    for model in models:
        assert [site[:4] for site in model] == [site[1:5] for site in original]
        assert {site[1:] for site in original if site.name in BACKBONE} <= set(model)
    assert models[0] != models[1] != models[2]
    assert sites == run(source, name, samples=3, seed=5)[0] != run(source, name, samples=3)[0]
