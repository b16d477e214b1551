"""Building a graph with arithmetic on its values.

Real values are float64 and have at least two axes. A real constant has two as well, since
onnxruntime would fuse a scalar factor into a matrix product, and round it to float32.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gramian._base import require
from gramian._data import dense
from gramian._runtime import Array

OLDEST_OPSET, OPSET = 13, 18
# Protobuf's limit, less room for the nodes.
MOST_BYTES = 2**31 - 2**22
# A batch's tensors have about so many entries, which keeps them in the processor's cache.
BATCH_ENTRIES = 1 << 17
# Fewer rows would not repay reading the support vectors.
_FEWEST_ROWS = 32
_RESULT_TYPES = {
    **dict.fromkeys(["Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less"], np.bool_),
    **dict.fromkeys(["ArgMax", "NonZero", "Shape"], np.int64),
}


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Numbers and arrays that it meets become constants of its type."""

    graph: "Graph"
    name: str
    dtype: np.dtype

    # NumPy's arrays defer to the reflected operators.
    __array_ufunc__ = None

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *map(self.like, others), **attributes)

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def _shifted(self, kind: str, other: Any) -> "Value":
        if _is_nearly(other, 0):
            # onnxruntime drops a step whose constant has no effect once it is rounded to float32.
            return self.op("Sum", other if kind == "Add" else -other) if np.any(other) else self
        return self.op(kind, other)

    def _scaled(self, kind: str, other: Any) -> "Value":
        if _is_nearly(other, 1):
            return self if np.all(other == 1) else self.op(kind, other / 2).op(kind, 2)
        return self.op(kind, other)

    def __add__(self, other: Any) -> "Value":
        return self._shifted("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._shifted("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._scaled("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._scaled("Div", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "Value":
        return self.like(other).op("Sub", self)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def __neg__(self) -> "Value":
        return self.op("Neg")

    def __abs__(self) -> "Value":
        return self.op("Abs")

    def exp(self) -> "Value":
        return self.op("Exp")

    def clip(self, low: Any, high: Any) -> "Value":
        return self.op("Max", low).op("Min", high)

    def cast(self, dtype: DTypeLike = np.float64) -> "Value":
        return self.graph.op("Cast", self, dtype=dtype, to=self.graph.type_code(dtype))

    def where(self, chosen: "Value", otherwise: Any) -> "Value":
        return self.graph.op("Where", self, chosen, chosen.like(otherwise), dtype=chosen.dtype)

    def take(self, ids: Any, axis: int = 1) -> "Value":
        return self.op("Gather", self.graph.integers(ids), axis=axis)

    def between(self, start: Any, stop: Any, axis: int = 1) -> "Value":
        """A slice. Each end is a list of one number, or such a tensor."""
        return self.op("Slice", *map(self.graph.integers, (start, stop, [axis])))

    def beside(self, *others: "Value", axis: int = 1) -> "Value":
        return self.op("Concat", *others, axis=axis) if others else self

    def reshape(self, *shape: int) -> "Value":
        return self.op("Reshape", self.graph.integers(shape))

    def with_axis(self, axis: int) -> "Value":
        return self.op("Unsqueeze", self.graph.integers([axis]))

    def reduce(self, how: str, *axes: int, keep: bool = True) -> "Value":
        """`how` is "Sum", "Prod", "Min" or "Max"."""
        if how == "Sum" or self.graph.opset >= 18:
            return self.op(f"Reduce{how}", self.graph.integers(axes), keepdims=int(keep))
        return self.op(f"Reduce{how}", axes=list(axes), keepdims=int(keep))

    def n_rows(self) -> "Value":
        return self.op("Shape").take(0, axis=0)

    def zeros(self, width: int = 1) -> "Value":
        """A matrix with as many rows as this one."""
        shape = self.n_rows().with_axis(0).beside(self.graph.integers([width]), axis=0)
        return self.graph.constant(0.0).op("Expand", shape)

    def unless(self, faults: "Value", message: str) -> "Value":
        """This matrix, if `faults` is all 0. Otherwise the run fails, in a node named `message`.

        ONNX has no operator that raises an error, but an index out of range is one.
        """
        index = faults.reduce("Sum", 0, 1).op("Equal", 0).op("Not").cast(np.int64)
        zero = self.graph.constant(0.0).reshape(-1)
        return self + self.graph.op("Gather", zero, index, label=message)

    def finite(self, message: str = "X contains NaN or infinity") -> "Value":
        return self.unless(self - self, message)

    def in_batches(
        self, function: Callable[["Value"], Sequence["Value"]], most_rows: int
    ) -> list["Value"]:
        """Apply a function that gives matrices to at most so many of the rows at a time."""
        graph, most_rows = self.graph, max(most_rows, 1)

        # The body reads nothing but this tensor and constants, and so finds these out again.
        # skl2onnx sorts nodes by their inputs, and overlooks what their subgraphs read.
        def counts() -> tuple[Value, Value]:
            n_rows = self.n_rows()
            return n_rows, ((n_rows + (most_rows - 1)) / most_rows).op("Max", 1)

        def body(turn: Value) -> Sequence[Value]:
            # A loop's results must all have one shape, so the last row fills up the last batch.
            n_rows, n_batches = counts()
            size = (n_rows + n_batches - 1) / n_batches
            ids = graph.op("Range", graph.integers(0), size, graph.integers(1)) + turn * size
            return function(self.take(ids.op("Min", n_rows - 1), axis=0))

        n_rows, n_batches = counts()
        stacks = graph.loop(n_batches, body)
        return [each.op("Flatten", axis=2).between([0], n_rows.with_axis(0), 0) for each in stacks]


def batch_size(width: int) -> int:
    """How many rows to take at once, if each makes so many numbers."""
    return max(BATCH_ENTRIES // width, _FEWEST_ROWS)


def _is_nearly(constant: Any, number: int) -> bool:
    if isinstance(constant, Value) or np.size(constant) != 1 or np.ndim(constant) > 2:
        return False
    return bool(np.all(np.abs(constant - number) < (2e-7 if number else 1e-37)))


def _rename(graph: Any, prefix: str) -> None:
    """`onnx.compose.add_prefix` overlooks what a subgraph reads from around it."""
    for each in (*graph.input, *graph.output, *graph.initializer, *graph.value_info, *graph.node):
        each.name = each.name and prefix + each.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, prefix)


def _names_read(nodes: Iterable[Any]) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g.node)


class Graph:
    """Nodes and constants. Whatever is asked for twice is written once."""

    def __init__(self, opset: int = OPSET, prefix: str = "gramian") -> None:
        self.onnx = require("onnx", "onnx")
        self.opset, self.domains = opset, {"": opset}
        self.nodes: list[Any] = []
        self.tensors: list[Any] = []
        self.n_bytes = 0
        self._names = (f"{prefix}_{number}" for number in count())
        self._constants: dict[Hashable, Value] = {}
        self._known: dict[Hashable, Value] = {}

    def value(self, dtype: DTypeLike, name: str | None = None) -> Value:
        return Value(self, name or next(self._names), np.dtype(dtype))

    def type_code(self, dtype: DTypeLike) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def declared(self, value: Value, shape: Sequence[int | str] | None = None) -> Any:
        code = self.type_code(value.dtype)
        return self.onnx.helper.make_tensor_value_info(value.name, code, shape)

    def check_room(self, n_bytes: int) -> None:
        if self.n_bytes + n_bytes > MOST_BYTES:
            raise ValueError(
                f"The model needs at least {(self.n_bytes + n_bytes) / 2**30:.1f} GB as dense "
                "float64 arrays, and an ONNX file holds at most 2 GB. Make it smaller with "
                "reduce_set, n_centers or fewer features."
            )

    def matrix(self, values: Any) -> Value:
        """A constant from a dense or sparse matrix."""
        self.check_room(8 * int(values.shape[0]) * int(values.shape[1]))
        return self.constant(dense(values))

    def constant(self, values: Any, dtype: DTypeLike = np.float64) -> Value:
        array = np.asarray(values, dtype, order="C")
        array = np.atleast_2d(array) if array.dtype.kind == "f" else array
        content = (
            tuple(array.flat) if array.dtype.hasobject else hashlib.sha256(array.data).digest()
        )
        if (key := (array.dtype, array.shape, content)) not in self._constants:
            self.check_room(array.nbytes)
            self.n_bytes += array.nbytes
            self._constants[key] = value = self.value(array.dtype)
            self.tensors.append(self.onnx.numpy_helper.from_array(array, value.name))
        return self._constants[key]

    def integers(self, values: Any) -> Value:
        return values if isinstance(values, Value) else self.constant(values, np.int64)

    def look_up(self, table: Array, ids: Value) -> Value:
        """`table[ids]`, for a table of one axis."""
        return self.constant(table, table.dtype).reshape(-1).take(ids, axis=0)

    def once(self, key: Hashable, write: Callable[[], Value]) -> Value:
        if key not in self._known:
            self._known[key] = write()
        return self._known[key]

    def add(
        self,
        kind: str,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        label: str = "",
        **attributes: Any,
    ) -> None:
        name = f"{label} ({outputs[0].name})" if label else outputs[0].name
        ends = ([value.name for value in side] for side in (inputs, outputs))
        self.nodes.append(self.onnx.helper.make_node(kind, *ends, name, **attributes))

    def op(
        self, kind: str, *inputs: Value, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Value:
        def write() -> Value:
            result = self.value(
                _RESULT_TYPES.get(kind, inputs[0].dtype) if dtype is None else dtype
            )
            self.add(kind, inputs, [result], **attributes)
            return result

        return self.once((kind, *inputs, repr(attributes)), write)

    def take_tensors(self) -> list[Any]:
        """Hand over the constants that are read. onnxruntime would warn of any others."""
        read, tensors, self.tensors = set(_names_read(self.nodes)), self.tensors, []
        return [tensor for tensor in tensors if tensor.name in read]

    def splice(self, model: Any, x: Value) -> None:
        """Run another model on x. Its tensors are given new names, in place."""
        _rename(model.graph, f"{next(self._names)}_")
        self.add("Identity", [x], [self.value(x.dtype, model.graph.input[0].name)])
        self.check_room(n_bytes := model.ByteSize())
        self.n_bytes += n_bytes
        self.nodes += model.graph.node
        self.tensors += model.graph.initializer
        for each in model.opset_import:
            self.domains[each.domain] = max(self.domains.get(each.domain, 1), each.version)

    def _subgraph(
        self, inputs: list[Any], write: Callable[[], Sequence[Value]]
    ) -> tuple[Any, list[Value]]:
        """Also returns new values of the types of its results."""
        outer = self.nodes, self._known
        self.nodes, self._known = [], {}
        results = write()
        outputs = list(map(self.declared, results))
        proto = self.onnx.helper.make_graph(self.nodes, next(self._names), inputs, outputs)
        self.nodes, self._known = outer
        return proto, [self.value(result.dtype) for result in results]

    def loop(
        self,
        n_turns: Value,
        body: Callable[..., Sequence[Value]],
        *state: Value,
        ends: bool = False,
    ) -> list[Value]:
        """`body(turn, *state)` returns the next state, and then whatever is to be stacked.

        If it `ends` by itself, those come after a scalar that says whether to go on.
        """
        turn, going = self.value(np.int64), self.value(np.bool_)
        inner = [self.value(value.dtype) for value in state]
        inputs = [self.declared(turn, []), self.declared(going, []), *map(self.declared, inner)]
        proto, (_, *results) = self._subgraph(
            inputs, lambda: [*([] if ends else [going.op("Identity")]), *body(turn, *inner)]
        )
        self.add("Loop", [n_turns, self.constant(True, np.bool_), *state], results, body=proto)
        return results

    def choose(self, test: Value, then: Callable[[], Value], otherwise: Value) -> Value:
        """Run `then` only if `test` holds."""
        first, results = self._subgraph([], lambda: [then()])
        second, _ = self._subgraph([], lambda: [otherwise.op("Identity")])
        self.add("If", [test], results, then_branch=first, else_branch=second)
        return results[0]
