"""RDKit's molecules as samples of the graph kernels."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rdkit import Chem
from sklearn.base import clone

from gramian import SVC
from gramian.kernels import (
    Convolution,
    KernelFeatures,
    OnColumns,
    Propagation,
    RandomWalk,
    ShortestPath,
    WeisfeilerLehman,
)

KERNELS = [WeisfeilerLehman(2), ShortestPath(), Propagation(2, n_hashes=4), RandomWalk()]
every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)


def parse(*smiles):
    return list(map(Chem.MolFromSmiles, smiles))


MOLECULES = parse("c1ccccc1", "C1CCCCC1", "C1=CCCCC1", "CC#N", "CC(=O)[O-].[Na+]", "C", "", "C1CC1")


def as_networkx(molecule):
    graph = nx.Graph()
    for atom in molecule.GetAtoms():
        label = atom.GetAtomicNum(), atom.GetIsAromatic(), atom.GetFormalCharge()
        graph.add_node(atom.GetIdx(), label=label, element=atom.GetAtomicNum())
    for bond in molecule.GetBonds():
        graph.add_edge(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond=int(bond.GetBondType()))
    return graph


@every_kernel
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"edge_label": "bond"}),
        ({"edge_label": "bond"}, {"edge_label": "bond"}),
        ({"node_label": "element"}, {"node_label": "element", "edge_label": "bond"}),
        ({"node_label": None}, {"node_label": None}),
    ],
    ids=str,
)
def test_equals_the_labelled_graph(kernel, ours, theirs):
    bare = {"node_attribute": None} if isinstance(kernel, Propagation) else {}
    expected = clone(kernel).set_params(**theirs, **bare)(list(map(as_networkx, MOLECULES)))
    kernel, y = clone(kernel).set_params(**ours), np.arange(8) % 2
    before = [molecule.ToBinary(Chem.PropertyPickleOptions.AllProps) for molecule in MOLECULES]
    assert_allclose(kernel(MOLECULES), expected, rtol=1e-11)

    saved = pickle.dumps(SVC(kernel=kernel, tol=1e-9).fit(MOLECULES, y))
    assert b"rdkit" not in saved
    scores = SVC(kernel="precomputed", tol=1e-9).fit(expected, y).decision_function(expected)
    assert_allclose(pickle.loads(saved).decision_function(MOLECULES), scores, atol=1e-5)
    assert [each.ToBinary(Chem.PropertyPickleOptions.AllProps) for each in MOLECULES] == before


@every_kernel
def test_what_tells_molecules_apart(kernel):
    different = ["c1ccccc1 C1CCCCC1", "C=CC CCC", "CC[O-] CCO", "[13CH3]O CO", "C[Fe+2] C[Fe+]"]
    for pair in different:
        assert kernel(parse(*pair.split()))[0, 1] < 0.999
    for pair in ["OCC C(O)C", "C1=CC=CC=C1 c1ccccc1", "C[C@H](N)O C[C@@H](N)O"]:
        assert kernel(parse(*pair.split()))[0, 1] == pytest.approx(1)
    assert kernel([MOLECULES[3], Chem.AddHs(MOLECULES[3])])[0, 1] < 0.999
    alike = clone(kernel).set_params(edge_label="weight")
    assert alike(parse("C=CC", "CCC"))[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("node_label", ["label", "element"])
def test_molecules_do_not_change_a_resolved_kernel(node_label):
    kernel, molecules = WeisfeilerLehman(node_label=node_label), parse("C=CC", "CCO")
    graphs = SVC(kernel=kernel).fit(molecules, [0, 1]).support_vectors_
    assert kernel.resolve(graphs)(molecules).tolist() == kernel(graphs).tolist()
    bags = [[each] for each in molecules], [[each] for each in graphs]
    assert_allclose(Convolution(kernel)(*bags), kernel(graphs))


def test_labels_are_spelled_as_in_smiles():
    features = KernelFeatures(WeisfeilerLehman(1)).fit(parse("[13CH3]C(=O)[O-].[Ca+2]", "c1ccccc1"))
    expected = {"0: '13C'", "0: 'O-'", "0: 'Ca+2'", "0: c", "1: O([double]C)"}
    assert expected <= set(features.get_feature_names_out())


def test_properties_and_bond_orders():
    molecules = parse("C=CO", "CCN")
    for molecule in molecules:
        for atom in molecule.GetAtoms():
            atom.SetIntProp("place", atom.GetIdx())
    kernel = WeisfeilerLehman(node_label="place", edge_label="weight")
    assert_allclose(kernel(molecules), 1)
    model = SVC(kernel=Propagation(node_attribute="place")).fit(molecules, [0, 1])
    assert model.support_vectors_[0].by_node["place"].ravel().tolist() == [0, 1, 2]
    names = KernelFeatures(ShortestPath(edge_weight="order")).fit(molecules).get_feature_names_out()
    assert "(C, O, 3)" in names
    molecules[1].GetAtomWithIdx(2).ClearProp("place")
    with pytest.raises(ValueError, match="graph 1, atom 2 has no 'place'"):
        kernel(molecules)
    with pytest.raises(ValueError, match=r"'symbol', but no node.*'element'"):
        WeisfeilerLehman(node_label="symbol")(molecules)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.DataFrame])
def test_what_did_not_parse_is_named(container):
    model = SVC(kernel=WeisfeilerLehman())
    with pytest.raises(ValueError, match=r"Sample 2 is None.*SMILES"):
        model.fit(container([*MOLECULES[:2], None]), [0, 1, 1], sample_weight=[0, 1, 1])
    with pytest.raises(ValueError, match=r"Sample 0 is the string 'CCO'.*MolFromSmiles"):
        model.fit(container(["CCO", "CCN"]), [0, 1])


def test_other_mistakes():
    with pytest.raises(ValueError, match="single Mol"):
        WeisfeilerLehman()(MOLECULES[0])
    with pytest.raises(ValueError, match="In column 'mol': Sample 1 is nan"):
        OnColumns(WeisfeilerLehman(), "mol")(pd.DataFrame({"mol": [MOLECULES[0], np.nan]}))
