"""Linear assignment and sorting, for compiled code, which can't call SciPy's or NumPy's."""

import numpy as np

from gramian._runtime import Array, jit


@jit
def assign(cost: Array) -> Array:
    """The column of each row in a cheapest assignment. There must be no more rows than columns.

    Rows are added one by one along a shortest augmenting path (Jonker and Volgenant, 1987), in
    O(rows² × columns) at worst. With costs that aren't finite it still ends, on some assignment.
    """
    n_rows, n_columns = cost.shape
    column_of, row_of = np.empty(n_rows, np.int64), np.empty(n_columns, np.int64)
    came_from, waiting = np.empty(n_columns, np.int64), np.empty(n_columns, np.int64)
    price, distance = np.empty(n_columns, np.float64), np.empty(n_columns, np.float64)
    for column in range(n_columns):
        price[column], row_of[column] = 0.0, -1
    for start in range(n_rows):
        for column in range(n_columns):
            waiting[column], came_from[column], distance[column] = column, start, np.inf
        row, n_waiting, offset, nearest, end = start, n_columns, 0.0, 0.0, 0
        while row >= 0:
            nearest, best = np.inf, 0
            for at in range(n_waiting):
                column = waiting[at]
                through = offset + cost[row, column] - price[column]
                if through < distance[column]:
                    distance[column], came_from[column] = through, row
                # Among equals, a free column ends the search at once.
                if distance[column] < nearest or (
                    distance[column] == nearest and row_of[column] < 0
                ):
                    nearest, best = distance[column], at
            n_waiting -= 1
            end = waiting[best]
            waiting[best], waiting[n_waiting] = waiting[n_waiting], end
            row = row_of[end]
            if row >= 0:
                offset = nearest - cost[row, end] + price[end]
        for at in range(n_waiting, n_columns):
            price[waiting[at]] += distance[waiting[at]] - nearest
        while row != start:
            row = row_of[end] = came_from[end]
            end, column_of[row] = column_of[row], end
    return column_of


@jit
def best_matching(gain: Array, partial: bool) -> Array:
    """Each row's column, or -1, in the matching of most gain.

    Unless it may be `partial`, the whole of the smaller side is matched.
    """
    n_rows, n_columns = gain.shape
    tall = n_rows > n_columns
    cost = np.empty((min(n_rows, n_columns), max(n_rows, n_columns)), np.float64)
    partners = np.empty(n_rows, np.int64)
    for row in range(n_rows):
        partners[row] = -1
        for column in range(n_columns):
            # A pair that would lose stands for two nodes left unmatched.
            value = max(gain[row, column], 0.0) if partial else gain[row, column]
            if tall:
                cost[column, row] = -value
            else:
                cost[row, column] = -value
    chosen = assign(cost)
    for at in range(chosen.size):
        row, column = (chosen[at], at) if tall else (at, chosen[at])
        if not partial or gain[row, column] > 0:
            partners[row] = column
    return partners


@jit
def descending(values: Array) -> Array:
    """The order of the values from the largest down, by a stable merge sort."""
    count = values.size
    order, merged = np.empty(count, np.int64), np.empty(count, np.int64)
    for at in range(count):
        order[at] = at
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for at in range(start, stop):
                if right == stop or (left < middle and values[order[left]] >= values[order[right]]):
                    merged[at] = order[left]
                    left += 1
                else:
                    merged[at] = order[right]
                    right += 1
        order, merged = merged, order
        width *= 2
    return order
