"""The containers that users pass: lists, arrays, frames and graphs."""

from gramian._data import frames
from gramian._data.adjacency import check_adjacency, is_networkx
from gramian._data.arcs import Neighbours, are_symmetric, group_arcs, is_symmetric, node_data
from gramian._data.column_order import (
    both_in_order,
    check_row_order,
    in_order,
    name_order,
    names_of,
    squared_up,
)
from gramian._data.columns import (
    column_name,
    column_positions,
    column_values,
    is_single_column,
    table_width,
    take_table,
)
from gramian._data.fingerprints import is_fingerprint, plain_row
from gramian._data.graph import Graph, GraphArrays, as_column
from gramian._data.labelled import labelled_matrix
from gramian._data.molecules import Molecule, is_molecule
from gramian._data.samples import (
    Copier,
    Samples,
    as_list,
    as_python,
    as_samples,
    as_vectors,
    check_parsed,
    concatenate,
    copy_of,
    count,
    dense,
    each,
    find_missing,
    holds_vector,
    is_missing,
    is_table,
    take,
    with_gaps,
)
