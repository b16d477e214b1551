"""Working-set SMO for variables that are spread over shards, in few and large rounds.

Each shard has a `Piece` of the problem, with its variables' slopes. In a round it follows an
`Order`, and makes an `Offer` of its most urgent variables. The `Coordinator` optimises all that
were offered, and the next order tells how they moved. It keeps only the nonzero variables, from
which any piece can be made again.

A variable's key is twice its sample's position in all the data, plus 1 for a sample's second.
Arrays by direction have each group's rising variables, then its falling ones.
"""

from gramian._solvers.smo.sharded.coordinator import Coordinator
from gramian._solvers.smo.sharded.pieces import Entries, Offer, Order, Piece
