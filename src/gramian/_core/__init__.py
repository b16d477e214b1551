"""The lazy Gram matrix and what makes it fast: tiles, a row cache, threads, vector math."""
