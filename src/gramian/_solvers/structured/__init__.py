"""Minimising ½‖w‖² + Σᵢ Cᵢ ξᵢ(w), where an oracle finds the output that sets each ξᵢ."""
