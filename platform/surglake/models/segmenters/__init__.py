"""PixelScores networks.

Each takes normalised images (batch, 3, height, width) and returns a `PixelScores`; its `loss` compares
that with masks (batch, height, width), in which an id beyond the last class is ignored. Every loss pools over
the whole batch, of which the network may have seen only a part. It then gives that part's share of the
loss, and learns what it needs of the others from `total`.
"""
