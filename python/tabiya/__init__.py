"""Train neural networks for the lc0 chess engine.

tabiya.dataloader   batches from a folder of games
tabiya.records      games as NumPy arrays
tabiya.evaluation   what a net thinks of positions
tabiya.play         the search, matches and puzzles
tabiya.tools        arithmetic on nets
tabiya.proto        the messages of configs, metrics and nets
"""

# It imports nothing, because each start of the program passes through here.
