"""Predict a property of molecules, and see which groups decide. It needs RDKit.

It runs on generated molecules, or on two columns of a CSV file:
python molecules.py ESOL.csv smiles "measured log solubility in mols per litre"
"""

import sys

import numpy as np
import pandas as pd
from rdkit import Chem
from rdkit.Chem import Crippen, rdFingerprintGenerator
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from gramian import KernelGPRegressor
from gramian.kernels import KernelFeatures, MinMax, Tanimoto, WeisfeilerLehman


def generated():
    """Chains of groups and rings, with their computed log P."""
    rng = np.random.default_rng(0)
    links = ["C", "C(O)", "C(Cl)", "C(=O)N", "N(C)", "c1ccc(cc1)", "C1CCC(CC1)"]
    smiles = ["".join(rng.choice(links, rng.integers(2, 7))) for _ in range(200)]
    molecules = [Chem.MolFromSmiles(text) for text in smiles]
    return molecules, [Crippen.MolLogP(molecule) for molecule in molecules]


def read(path, smiles, target):
    frame = pd.read_csv(path).dropna(subset=[smiles, target])
    frame["molecule"] = frame[smiles].map(Chem.MolFromSmiles)
    # A string that doesn't parse gives None.
    frame = frame.dropna(subset="molecule")
    return frame["molecule"].tolist(), frame[target].tolist()


def main(*source):
    molecules, y = read(*source) if source else generated()
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2)
    for name, kernel, X in [
        ("bits", Tanimoto(), morgan.GetFingerprints(molecules)),
        ("counts", MinMax(), morgan.GetSparseCountFingerprints(molecules)),
        ("molecules", WeisfeilerLehman(2, optimal_assignment=True), molecules),
    ]:
        train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
        predicted = KernelGPRegressor(kernel).fit(train, y_train).predict(test)
        print(f"RMSE {root_mean_squared_error(y_test, predicted):6.2f}  {kernel!r} on {name}")

    features = KernelFeatures(WeisfeilerLehman(1, normalize=False))
    model = make_pipeline(features, Ridge()).fit(molecules, y)
    names, weights = features.get_feature_names_out(), model[1].coef_
    print("\nThe groups that change the property most:")
    for column in np.argsort(-abs(weights))[:5]:
        print(f"{weights[column]:+6.2f}  {names[column]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
