"""Bracketed strings, nested tuples and nltk trees, as arrays of nodes. Nothing here recurses."""

from typing import Any

import numpy as np

from gramian._arrays import Ragged, mix
from gramian._data import as_python, is_missing
from gramian._runtime import Array, jit
from gramian.kernels._strings import as_text, word_symbol

# A tree is a row of nodes, each after its children, with these fields. The keys are of the label,
# of that with the children's labels, and of the whole subtree.
LABEL, PRODUCTION, SUBTREE, ARITY, SIZE, N_LEAVES, LABEL_START, LABEL_STOP, _FIELDS = range(9)

# In the label of a nested tree, a bracket or space is hidden as a code point that text never has.
_HIDE = {ord(character): 0xD800 + ord(character) for character in "() \t\n\v\f\r"}
_SHOW = {hidden: plain for plain, hidden in _HIDE.items()}
_CLOSE = object()
_UNOPENED, _UNCLOSED, _SECOND_ROOT = range(1, 4)
_FAULTS = {
    _UNOPENED: "unbalanced brackets: the ')' at character {} closes nothing",
    _UNCLOSED: "unbalanced brackets: the '(' at character {} is never closed",
    _SECOND_ROOT: "it goes on at character {}, but one pair of brackets must enclose it all",
}


def _label(value: object, position: int) -> str:
    if type(value) is not str:
        value = as_text(as_python(value))
        if is_missing(value) or type(value).__repr__ is object.__repr__:
            raise ValueError(f"Sample {position} has {value!r} where a label or a tree is needed.")
        value = str(value)
    return value if value.isalnum() else value.translate(_HIDE)


def _bracketed(tree: object, position: int) -> str:
    if isinstance(tree := as_text(as_python(tree)), str):
        return str(tree)
    if isinstance(tree, np.ndarray) and tree.ndim:
        tree = tree.tolist()
    if not isinstance(tree, tuple | list):
        found = repr(tree) if is_missing(tree) else f"of type {type(tree).__name__}"
        raise ValueError(
            f"Sample {position} is {found}, but a bracketed string, a nested tuple or an nltk "
            "tree is needed."
        )
    parts: list[str] = []
    stack: list[Any] = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, np.ndarray):  # How pandas holds Arrow's nested lists.
            node = node.tolist()
        if node is _CLOSE:
            parts.append(")")
        elif not isinstance(node, tuple | list):
            parts.append(f"({_label(node, position)})")
        else:
            if hasattr(node, "label") and callable(node.label):
                label, children = node.label(), list(node)
            elif node and not isinstance(node[0], tuple | list):
                label, *children = node
            else:
                label, children = "", list(node)
            parts.append("(" + _label(label, position))
            stack += [_CLOSE, *reversed(children)]
    return "".join(parts)


def bracketed(samples: list[Any]) -> list[str]:
    return [_bracketed(tree, position) for position, tree in enumerate(samples)]


def parse_trees(texts: list[str]) -> Ragged:
    points = Ragged.of_text(texts)
    nodes, offsets, fault, where = _parse(points.items, points.offsets)
    if fault:
        position = points.offsets.searchsorted(where, "right") - 1
        cause = _FAULTS[fault].format(where - points.offsets[position])
        raise ValueError(
            f"Sample {position} is not a tree: {cause}. It starts {texts[position][:40]!r}."
        )
    return Ragged(nodes[: offsets[-1]].copy(), offsets)


def labels_of(text: str, nodes: Array) -> list[str]:
    spans = nodes[:, [LABEL_START, LABEL_STOP]].tolist()
    return [text[start:stop].translate(_SHOW) for start, stop in spans]


def spell_subtree(text: str, nodes: Array) -> str:
    """Write a subtree, given its nodes and the text of its tree, with bare leaves."""
    parts: list[str] = []
    waiting: list[tuple[int, str]] = []
    # Read backwards, a node comes before its children, and those from right to left.
    for arity, label in zip(nodes[::-1, ARITY].tolist(), labels_of(text, nodes[::-1]), strict=True):
        if arity:
            parts.append(")")
            waiting.append((arity, label))
            continue
        parts.append(" " + label)
        while waiting:
            remaining, label = waiting.pop()
            if remaining > 1:
                waiting.append((remaining - 1, label))
                break
            parts.append(" (" + label)
    return "".join(reversed(parts))[1:]


@jit
def _is_space(point: int) -> bool:
    return point == 32 or 9 <= point <= 13


@jit
def _add_node(nodes: Array, node: Any, arity: int, points: Array, start: int, stop: int) -> None:
    label = word_symbol(points, start, stop)
    production = subtree = mix(label, arity)
    child, n_leaves = node - 1, 0
    for _ in range(arity):
        production = mix(production, nodes[child, LABEL])
        subtree = mix(subtree, nodes[child, SUBTREE])
        n_leaves += nodes[child, N_LEAVES]
        child -= nodes[child, SIZE]
    nodes[node, LABEL], nodes[node, PRODUCTION], nodes[node, SUBTREE] = label, production, subtree
    nodes[node, ARITY], nodes[node, SIZE] = arity, node - child
    nodes[node, N_LEAVES] = max(n_leaves, 1)


@jit
def _parse(points: Array, text_offsets: Array) -> tuple[Array, Array, int, int]:
    """The nodes and their offsets, and the first fault with its place."""
    room = 0
    for at in range(points.size):
        room += (points[at] == 40) | (points[at] == 41) | _is_space(points[at])
    nodes = np.empty((room + text_offsets.size, _FIELDS), np.int64)
    offsets = np.zeros(text_offsets.size, np.int64)
    # For each open bracket: its place, its label's span, and its children so far.
    stack = np.empty((room + 1, 4), np.int64)
    n_nodes = np.int64(0)
    for tree in range(text_offsets.size - 1):
        first, end = text_offsets[tree], text_offsets[tree + 1]
        at, depth = first, 0
        stack[0, 3] = 0
        while at < end:
            if _is_space(points[at]):
                at += 1
                continue
            if points[at] == 41:
                if depth == 0:
                    return nodes, offsets, _UNOPENED, at
                start, stop, arity = stack[depth, 1], stack[depth, 2], stack[depth, 3]
                at, depth = at + 1, depth - 1
                if depth == 0 and start == stop and arity == 1:
                    # The treebank's unlabelled outer bracket.
                    stack[0, 3] = 1
                    continue
            else:
                if depth == 0 and stack[0, 3]:
                    return nodes, offsets, _SECOND_ROOT, at
                bracket, opens = at, points[at] == 40
                at += opens
                while at < end and _is_space(points[at]):
                    at += 1
                start = at
                while at < end and not (40 <= points[at] <= 41 or _is_space(points[at])):
                    at += 1
                stop, arity = at, 0
                if opens:
                    depth += 1
                    stack[depth, 0], stack[depth, 1], stack[depth, 2] = bracket, start, stop
                    stack[depth, 3] = 0
                    continue
            _add_node(nodes, n_nodes, arity, points, start, stop)
            nodes[n_nodes, LABEL_START], nodes[n_nodes, LABEL_STOP] = start - first, stop - first
            n_nodes += 1
            stack[depth, 3] += 1
        if depth:
            return nodes, offsets, _UNCLOSED, stack[depth, 0]
        offsets[tree + 1] = n_nodes
    return nodes, offsets, 0, 0
