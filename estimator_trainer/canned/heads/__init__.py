"""Heads: what follows a network's logits, namely predictions, loss, metrics and signatures.

Logits have the shape [batch, ..., logits_dimension]. Labels and weights have the same leading
axes, and may leave out a last axis of size 1.
"""
