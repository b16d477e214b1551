"""RDKit's molecules as graphs. They are known by their methods, without an import."""

from collections.abc import Callable, Hashable
from operator import methodcaller
from typing import Any

import numpy as np


def is_molecule(value: object) -> bool:
    return hasattr(type(value), "GetBondWithIdx")


def _atom_label(atom: Any) -> str:
    """As in SMILES: "C", "c" in an aromatic ring, "O-", "Fe+2", "13C". Saved models hold these."""
    label = atom.GetSymbol().lower() if atom.GetIsAromatic() else atom.GetSymbol()
    if charge := atom.GetFormalCharge():
        label += f"{charge:+}" if abs(charge) > 1 else "+" if charge > 0 else "-"
    return f"{isotope}{label}" if (isotope := atom.GetIsotope()) else label


def _bond_label(bond: Any) -> str:
    return bond.GetBondType().name.lower()


_READERS: dict[str, dict[str, Callable[[Any], object]]] = {
    "node": {"label": _atom_label, "element": methodcaller("GetSymbol")},
    "edge": {
        "label": _bond_label,
        "bond": _bond_label,
        "order": methodcaller("GetBondTypeAsDouble"),
        "weight": lambda bond: 1.0,
    },
}


class Molecule:
    """A molecule's atoms as nodes and its bonds as undirected edges, both in RDKit's order."""

    both_ways = True
    OTHER_NAMES = (
        " A molecule's atoms also have 'element', its bonds 'bond' and 'order', and both have the "
        "RDKit properties that are set on them."
    )

    def __init__(self, molecule: Any) -> None:
        self.n_nodes = molecule.GetNumAtoms()
        self.molecule = molecule
        ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in self._items("edge")]
        self.pairs = np.array(ends, np.int32).reshape(-1, 2)

    def _items(self, kind: str) -> Any:
        # These are quicker than the sequences of GetAtoms and GetBonds.
        if kind == "node":
            return map(self.molecule.GetAtomWithIdx, range(self.n_nodes))
        return map(self.molecule.GetBondWithIdx, range(self.molecule.GetNumBonds()))

    def values(self, kind: str, name: str) -> Any:
        """The attribute of each node or edge, where a missing one is None; or None for all."""
        if (reader := _READERS[kind].get(name)) is not None:
            return list(map(reader, self._items(kind)))
        if not any(item.HasProp(name) for item in self._items(kind)):
            return None
        return [item.GetPropsAsDict(True, True).get(name) for item in self._items(kind)]

    def names(self, kind: str) -> set[Hashable]:
        """What it carries of itself. The other attributes are there only for those who ask."""
        return {"label"}

    def weights(self) -> None:
        return None

    def describe(self, kind: str, at: int) -> str:
        return f"atom {at}" if kind == "node" else f"bond {at}"
