"""Fingerprint kernels beside RDKit's BulkTanimotoSimilarity, and regression on molecules."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import util
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.measure import Run, Table, median_time, times
from gramian import KernelGPRegressor
from gramian.kernels import Kernel, MinMax, Tanimoto, WeisfeilerLehman

if util.find_spec("rdkit"):
    from rdkit import Chem, DataStructs
    from rdkit.Chem import Crippen, Descriptors
    from rdkit.Chem import rdFingerprintGenerator as generators

_LINKS = ["C", "CC", "C(C)", "C(O)", "C(=O)", "C(=O)N", "N", "N(C)", "O", "S(=O)(=O)", "C=C"]
_LINKS += ["c1ccc(cc1)", "c1cc(F)c(cc1)", "c1cnc(nc1)", "c1ccc(s1)", "C1CCN(CC1)", "C1CC(OC1)"]
_ENDS = ["C", "O", "N", "Cl", "C#N", "C(F)(F)F", "C(=O)O", "c1ccccc1", "c1ccncc1", "C1CC1"]
_SETS = {
    "Photoswitch": ("SMILES", "E isomer pi-pi* wavelength in nm"),
    "ESOL": ("smiles", "measured log solubility in mols per litre"),
}


def generated(size: int) -> list[Any]:
    """Chains of rings and groups, of about the size of a drug."""
    rng = np.random.default_rng(0)
    chains = ["".join(rng.choice(_LINKS, rng.integers(4, 11))) for _ in range(size)]
    return [Chem.MolFromSmiles(chain + rng.choice(_ENDS)) for chain in chains]


def bulk(queries: list[Any], fingerprints: list[Any]) -> None:
    """Only RDKit's own calls are timed, and not the making of a matrix from their lists."""
    for each in queries:
        DataStructs.BulkTanimotoSimilarity(each, fingerprints)


def speed(run: Run) -> None:
    molecules = generated(200 if run.quick else 5000)
    morgan, paths = generators.GetMorganGenerator(radius=2), generators.GetRDKitFPGenerator()
    cases = [
        ("Morgan bits", Tanimoto(), morgan.GetFingerprint),
        ("Morgan counts", MinMax(), morgan.GetCountFingerprint),
        ("Morgan counts, unfolded", MinMax(), morgan.GetSparseCountFingerprint),
        ("path bits", Tanimoto(), paths.GetFingerprint),
    ]
    table = Table(
        f"All pairs of {len(molecules):,} generated molecules, from RDKit's fingerprint objects",
        *("fingerprint", "gramian s", "RDKit s", "speed-up", "largest difference in 50 rows"),
    )
    for name, kernel, make in cases:
        if not run.wants(name):
            continue
        fingerprints = list(map(make, molecules))
        kernel(fingerprints)
        ours, matrix = median_time(partial(kernel, fingerprints), run.repeats)
        queries = fingerprints[:: 10 if isinstance(kernel, MinMax) else 1]
        theirs, _ = median_time(partial(bulk, queries, fingerprints), min(run.repeats, 3))
        theirs *= len(fingerprints) / len(queries)
        step = len(matrix) // 50
        rows = [DataStructs.BulkTanimotoSimilarity(x, fingerprints) for x in fingerprints[::step]]
        table.row(name, ours, theirs, times(theirs / ours), np.abs(matrix[::step] - rows).max())
    print("\nOn counts RDKit takes a minute, so its time is ten times that of every tenth row.")


def fragprints(molecules: list[Any]) -> Any:
    """Morgan bits of radius 3, followed by the counts of RDKit's functional groups."""
    morgan = generators.GetMorganGenerator(radius=3)
    groups = [count for name, count in Descriptors.descList if name.startswith("fr_")]
    counts = np.array([[count(each) for count in groups] for each in molecules], np.uint8)
    return np.hstack([list(map(morgan.GetFingerprintAsNumPy, molecules)), counts])


def data_sets(run: Run) -> Iterator[tuple[str, list[Any], Any]]:
    if run.data is None:
        molecules = generated(500)
        yield "generated, log P", molecules, np.array(list(map(Crippen.MolLogP, molecules)))
        return
    for name, (smiles, target) in _SETS.items():
        frame = pd.read_csv(run.data / f"molecules/{name}.csv.gz").dropna(subset=target)
        yield name, list(map(Chem.MolFromSmiles, frame[smiles])), frame[target].to_numpy()


def error(kernels: list[Kernel], X: Any, y: Any, seed: int) -> float:
    """The test RMSE of the Gaussian process under which the training targets are likeliest."""
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
    models = [KernelGPRegressor(kernel).fit(train, y_train) for kernel in kernels]
    best = max(models, key=lambda model: model.log_marginal_likelihood_value_)
    return root_mean_squared_error(y_test, best.predict(test))


def accuracy(run: Run) -> None:
    morgan, n_splits = generators.GetMorganGenerator(radius=2), 2 if run.quick else 20
    assigning = [WeisfeilerLehman(depth, optimal_assignment=True) for depth in (1, 2, 3)]
    methods: list[tuple[str, list[Kernel], Callable[[list[Any]], Any]]] = [
        ('Tanimoto(form="dot"), fragprints', [Tanimoto("dot")], fragprints),
        ("Tanimoto(), fragprints", [Tanimoto()], fragprints),
        ("Tanimoto(), Morgan bits", [Tanimoto()], morgan.GetFingerprints),
        ("MinMax(), unfolded Morgan counts", [MinMax()], morgan.GetSparseCountFingerprints),
        ("WeisfeilerLehman()", [WeisfeilerLehman()], list),
        ("WeisfeilerLehman, optimal assignment, depth 1 to 3", [*assigning], list),
    ]
    table = Table(
        f"KernelGPRegressor on {n_splits} random 80/20 splits",
        *("data", "kernel", "test RMSE", "standard error"),
    )
    for name, molecules, y in data_sets(run):
        kept = slice(60 if run.quick else None)
        for method, kernels, represent in methods:
            if run.wants(f"{name} {method}"):
                X = represent(molecules[kept])
                errors = [error(kernels, X, y[kept], seed) for seed in range(n_splits)]
                spread = np.std(errors, ddof=1) / np.sqrt(n_splits)
                table.row(name, method, np.mean(errors), f"{spread:.2g}")


def main(run: Run) -> None:
    if not util.find_spec("rdkit"):
        print("RDKit is not installed, so there are no molecules to run on.")
        return
    speed(run)
    accuracy(run)
