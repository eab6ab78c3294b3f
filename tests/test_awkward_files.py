"""Each row of ../shared/awkward/index.tsv, checked on the written file by an independent reader."""

from collections import Counter
from functools import cached_property

import numpy as np
import pytest
from plain_files import (
    BACKBONE,
    HEAVY_ATOMS,
    by_residue,
    dihedral,
    distance,
    is_left_handed,
    read_sites,
    text_of,
)
from scipy.spatial import KDTree

from rotamer_plugin import RotamerError, pack, read_structure
from rotamer_plugin.cli import main

ALIASES = {"CYX": "CYS", "HID": "HIS", "HSD": "HIS", "ASH": "ASP"}


class Case:
    """One file, packed. Making it checks what has to hold for every file."""

    def __init__(self, shared, folder, code):
        (self.source,) = (shared / "awkward").glob(f"{code}_*")
        self.target = folder / self.source.name.removesuffix(".gz")
        packed = pack(self.source)
        packed.write(self.target)
        self.report = packed.report.to_dict()["models"][0]
        self.rows = {f"{r['chain']}{r['number']}{r['icode']}": r for r in self.report["residues"]}
        self.before, self.after = read_sites(self.source), read_sites(self.target)
        self.old, self.new = by_residue(self.before), by_residue(self.after)
        self.pairs, self.added = self._pair_up()
        for old, new in self.pairs:
            assert old[:8] == new[:8]
            packable = ALIASES.get(old.residue, old.residue) in HEAVY_ATOMS
            if not packable or old.name in (*BACKBONE, "OXT", "HA", "H"):
                assert old == new

    def _pair_up(self):
        """The input's atoms must all come again, in their order."""
        pairs, added = [], []
        for site in self.after:
            if len(pairs) < len(self.before) and site.label == self.before[len(pairs)].label:
                pairs.append((self.before[len(pairs)], site))
            else:
                added.append(site)
        assert len(pairs) == len(self.before)
        return pairs, added

    @cached_property
    def moved(self):
        return {old.place for old, new in self.pairs if old != new}

    @cached_property
    def torsions(self):
        model = read_structure(self.source).models[0]
        places = [f"{c}{n}" for c, n in zip(model.labels.chain, model.labels.number, strict=True)]
        return dict(zip(places, np.degrees(model.scene.torsions), strict=True))

    def having(self, status):
        return {place for place, row in self.rows.items() if row["status"] == status}

    def left_alone(self, places):
        assert self.having("skipped") == set(places.split())
        assert not self.having("skipped") & (self.moved | {site.place for site in self.added})

    def all_complete(self, but=()):
        names = {site.place: site.residue for site in self.after if site.place not in but}
        counts = Counter(
            place
            for place, name in {(s.place, s.name) for s in self.after if not s.is_hydrogen}
            if name != "OXT"
        )
        standard = [place for place, name in names.items() if name in HEAVY_ATOMS]
        assert all(counts[place] == HEAVY_ATOMS[names[place]] for place in standard)
        return len(standard)

    def disulfides(self, pairs):
        for pair in pairs.split():
            a, b = pair.split("-")
            assert distance(self.new[a]["SG"], self.new[b]["SG"]) == pytest.approx(2.05, abs=0.3)

    def bond(self, a, b, length, model=0):
        residues = by_residue(self.after, model) if model else self.new
        ends = (residues[place][name] for place, name in (a.split(), b.split()))
        assert distance(*ends) == pytest.approx(length, abs=0.1)

    def clear_of(self, *names):
        theirs = KDTree([s.xyz for s in self.after if s.residue in names and not s.is_hydrogen])
        side = [s for s in self.after if s.residue in HEAVY_ATOMS and s.name not in BACKBONE]
        assert theirs.query([s.xyz for s in side if not s.is_hydrogen])[0].min() > 2.2

    def hydrogens_follow(self, count):
        """Each keeps its nearest heavy atom and its distance to it."""
        protein = [p for p in self.pairs if ALIASES.get(p[0].residue, p[0].residue) in HEAVY_ATOMS]
        bonds = []
        for sites in zip(*protein, strict=True):
            groups = {}
            for site in sites:
                if not site.is_hydrogen:
                    groups.setdefault(site[:2], []).append(site)
            bonds.append(
                [
                    min(
                        (distance(h.xyz, s.xyz), s.name)
                        for s in groups[h[:2]]
                        if s.altloc in ("", h.altloc) or not h.altloc
                    )
                    for h in sites
                    if h.is_hydrogen
                ]
            )
        assert sum(site.is_hydrogen for site in self.after) == count
        assert any(old.is_hydrogen and old != new for old, new in protein)
        for (old, old_parent), (new, new_parent) in zip(*bonds, strict=True):
            assert old > 1.5 or (old_parent == new_parent and abs(old - new) < 0.01)

    def records(self, kind):
        return [line for line in text_of(self.target).splitlines() if line.startswith(kind)]


@pytest.fixture
def case(shared, tmp_path):
    return lambda code: Case(shared, tmp_path, code)


def test_conformers(case):
    c = case("3o5r")
    assert c.all_complete() == 128
    assert {site.place for site in c.added} == {"A140"}
    for number in (20, 23, 28, 29, 48, 55, 62, 66, 75, 80, 88, 98, 105, 106, 121, 138):
        major = "B" if number == 48 else "A"
        assert c.rows[f"A{number}"]["reason"].endswith(f"conformer {major}")
        pairs = [pair for pair in c.pairs if pair[0].place == f"A{number}"]
        assert all(old == new for old, new in pairs if old.altloc != major)
        for letter in "AB":
            atoms = {new.name: new.xyz for _, new in pairs if new.altloc in ("", letter)}
            assert distance(atoms["CA"], atoms["CB"]) == pytest.approx(1.53, abs=0.06)
    lines = text_of(c.target).splitlines()
    ellipsoids = [i for i, line in enumerate(lines) if line.startswith("ANISOU")]
    assert len(ellipsoids) == sum(old == new for old, new in c.pairs)
    assert all(lines[i][6:27] == lines[i - 1][6:27] for i in ellipsoids)
    unmoved = {line[12:54] for line in text_of(c.source).splitlines()}
    assert all(lines[i - 1][12:54] in unmoved for i in ellipsoids)
    c.clear_of("FK5")


def test_two_types_at_one_position(case):
    c = case("1ejg")
    assert (len(c.rows), len(c.after)) == (46, 831)
    c.left_alone("A22 A25")
    c.disulfides("A3-A40 A4-A32 A16-A26")
    c.hydrogens_follow(415)
    assert c.report["breaks"] == []


def test_antibody(case):
    c = case("1igy")
    assert c.all_complete() == 1294
    assert {"B52A", "B82C", "D82A", "D82B"} <= c.having("packed")
    assert c.report["breaks"] == []
    c.disulfides("A214-B235 C214-D235 B237-D237 B240-D240 B242-D242")
    sulfurs = KDTree([site.xyz for site in c.after if site.name == "SG"])
    assert len(sulfurs.query_pairs(2.35)) == 17
    assert not sulfurs.query_pairs(1.75)
    assert distance(c.new["D240"]["SG"], c.new["D242"]["SG"]) > 2.9
    c.bond("B314 ND2", "E1 C1", 1.46)
    c.bond("D314 ND2", "F1 C1", 1.46)
    c.hydrogens_follow(2498)


def test_negative_and_jumping_numbers(case):
    c = case("6wqa")
    assert c.all_complete() == 391
    assert len({site.place for site in c.added}) == 28
    assert c.report["breaks"] == [["ALA A:1043", "ASP A:1060"]]
    assert np.isfinite([c.torsions[place] for place in ("A208", "A1001", "A219")]).all()
    c.disulfides("A71-A159 A74-A146 A77-A166 A259-A262")


def test_selenomethionine_and_chromophore(case):
    c = case("1ema")
    c.left_alone("A66 A78 A88 A153 A218")
    assert c.all_complete() == 221
    assert c.report["breaks"] == []
    c.clear_of("CRO")


def test_phosphotyrosine(case):
    c = case("2src")
    c.left_alone("A527")
    assert c.all_complete() == 449
    c.clear_of("PTR", "ANP")


def test_mirror_image_chain(case):
    c = case("5gob")
    assert len(c.after) == 1385
    assert sum(place[0] == "A" for place in c.having("packed")) == 76
    assert len(c.having("skipped")) == 70
    assert not any(place[0] == "B" for place in c.moved)


def test_d_residues_with_l_names(case):
    c = case("1grm")
    c.left_alone(" ".join(f"{chain}{n}" for chain in "AB" for n in (0, 4, 6, 8, 10, 12, 14, 16)))
    assert {f"{chain}{n}" for chain in "AB" for n in (9, 11, 13, 15)} <= c.moved
    assert len(c.after) == 272


def test_caps_and_zero_occupancies(case):
    c = case("dpdp")
    assert len(c.after) == 332
    c.left_alone("X1 X7 X15 X22")
    c.hydrogens_follow(173)
    first, last = ([c.old[place][name] for name in BACKBONE[:3]] for place in ("X2", "X21"))
    assert c.torsions["X2"][0] == pytest.approx(dihedral(c.old["X1"]["C"], *first))
    assert c.torsions["X21"][1] == pytest.approx(dihedral(*last, c.old["X22"]["N"]))


def test_chain_breaks(case):
    c = case("2xhe")
    c.left_alone("A617")
    assert c.all_complete(but=["A617"]) == 786
    assert len(c.report["breaks"]) == 3
    for before, after in (("A509", "A561"), ("B15", "B39"), ("B192", "B210")):
        assert np.isnan([c.torsions[before][1], c.torsions[after][0]]).all()


def test_ca_trace_in_the_1993_layout(shared, tmp_path, capsys):
    source = shared / "awkward" / "1gdr_ca_only_1993.ent.gz"
    numbers = read_structure(source).atoms.number.tolist()
    assert numbers == [n for n in range(1, 116) if n not in (12, 13, 14, *range(38, 45))]
    assert main(["pack", str(source), "-o", str(tmp_path / "out.pdb")]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert "no residue could be packed" in message
    assert "N and C are missing" in message
    assert not list(tmp_path.iterdir())


def test_ensemble_with_zinc(case):
    c = case("1aaf")
    assert Counter(site.model for site in c.after) == dict.fromkeys(range(20), 893)
    c.hydrogens_follow(20 * 445)
    for model in range(20):
        for zinc, histidine, cysteines in ((56, 23, (15, 18, 28)), (57, 44, (36, 39, 49))):
            c.bond(f"A{histidine} NE2", f"A{zinc} ZN", 2.01, model)
            for number in cysteines:
                c.bond(f"A{number} SG", f"A{zinc} ZN", 2.30, model)
    assert c.report["disulfides"] == []


def test_haem_c(case):
    c = case("19hc")
    assert c.all_complete() == 584
    links = c.records("LINK")
    assert len(links) == 72
    for line in links:
        ends = [
            f"{line[at + 9]}{line[at + 10 : at + 14].strip()} {line[at : at + 4]}"
            for at in (12, 42)
        ]
        c.bond(*ends, float(line[73:78]))


def test_covalent_ligands(case):
    c = case("3pqr")
    assert c.all_complete() == 337
    c.bond("A296 NZ", "A401 C15", 1.34)
    c.bond("A323 SG", "A701 C1", 1.83)
    c.bond("A2 ND2", "A501 C1", 1.33)
    c.bond("A15 ND2", "A402 C1", 1.33)
    assert c.having("held") == {"A296", "A323", "A2", "A15", "A110", "A187"}
    c.disulfides("A110-A187")
    assert len(c.records("LINK")) == 7


def test_dna_and_calcium(case):
    c = case("5ugo")
    assert c.all_complete() == 326
    c.bond("A190 OD1", "A402 CA", 2.29)
    c.bond("A190 OD2", "A403 CA", 2.25)
    c.bond("A192 OD1", "A403 CA", 2.28)
    c.bond("A192 OD2", "A402 CA", 2.23)
    c.bond("A256 OD2", "A403 CA", 2.27)
    c.clear_of("DA", "DC", "DG", "DT")


def test_cyclic_peptide(case):
    c = case("1sfi")
    assert c.all_complete() == 237
    assert not c.added
    assert {"A184A", "A188A", "A221A", "I14"} <= c.having("packed")
    assert abs(c.torsions["I14"][1]) < 20
    c.bond("I8 N", "I8 CD", 1.47)
    c.disulfides("A22-A157 A42-A58 A128-A232 A136-A201 A168-A182 A191-A220 I3-I11")
    c.bond("A70 OE1", "A246 CA", 2.32)
    c.bond("A80 OE2", "A246 CA", 2.38)


def test_deuterium(case):
    c = case("5pti")
    assert len(c.after) == 1104
    c.hydrogens_follow(344 + 103 + 2 * 63)
    assert len(read_structure(c.source).scenes[0].water_xyz) == 63
    c.disulfides("A5-A55 A14-A38 A30-A51")


def test_amber_cystines(case):
    c = case("4lzt")
    assert (len(c.rows), c.having("skipped"), c.report["breaks"]) == (129, set(), [])
    c.disulfides("A6-A127 A30-A115 A64-A80 A76-A94")


def test_amber_protonation_and_a_chain_id_that_changes(case):
    c = case("trx")
    assert len(c.after) == 1654
    c.hydrogens_follow(832)
    assert {"A26", "B46"} <= c.moved
    assert np.isfinite([c.torsions["A40"], c.torsions["B41"]]).all()
    c.disulfides("B52-B55")


def test_charmm_system(case):
    c = case("1tw7")
    assert len(c.after) == 50293
    assert len(c.having("packed")) == 198
    assert {"PROA69", "PROB69", "PROA99"} <= c.moved
    assert [line[:27] for line in c.records("ATOM")] == [
        line[:27] for line in text_of(c.source).splitlines() if line.startswith("ATOM")
    ]


def test_wrapped_frame(case):
    c = case("adk")
    assert len(c.after) == 47681
    assert len(c.rows) == 214
    assert {"44", "124", "125", "131", "133", "140", "156", "157", "160"} <= c.having("packed")
    box = 80.017 * np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5**0.5]])

    def nearest(point, to):
        return point - np.rint((point - to) @ np.linalg.inv(box)) @ box

    for place in c.having("packed"):
        atoms = np.array([nearest(xyz, c.new[place]["CA"]) for xyz in c.new[place].values()])
        assert KDTree(atoms).query(atoms, 2)[0][:, 1].max() < 1.9
    for number in (124, 129, 156):
        points = [*(c.old[str(number)][name] for name in BACKBONE[:3]), c.old[str(number + 1)]["N"]]
        psi = dihedral(*(nearest(point, points[0]) for point in points))
        assert c.torsions[str(number)][1] == pytest.approx(psi, abs=0.1)


def test_long_chain_id(case, tmp_path):
    c = case("1hh0")
    assert (len(c.after), c.all_complete()) == (691, 46)
    c.hydrogens_follow(351)
    with pytest.raises(RotamerError, match="chain id ABCD"):
        pack(c.source).write(tmp_path / "out.pdb")
    assert not (tmp_path / "out.pdb").exists()


def test_predicted_model(case):
    c = case("af")
    assert (len(c.after), c.all_complete()) == (1099, 138)
    assert len({(site.place, site.b) for site in c.after}) == 138
    old, new = (text_of(path).split() for path in (c.source, c.target))
    assert Counter(w for w in old if w.startswith("_")) == Counter(w for w in new if w[0] == "_")
    assert "CC-BY" in text_of(c.target) or "CC BY" in text_of(c.target)
    assert c.report["disulfides"] == []


def test_designed_backbone(case):
    c = case("design")
    assert (len(c.added), len(c.after), c.all_complete()) == (637, 1525, 222)
    assert all(site.place[0] == "B" for site in c.added)
    assert all(is_left_handed(atoms) for atoms in c.new.values() if "CB" in atoms)
    c.disulfides("B75-B93 B193-B222")
