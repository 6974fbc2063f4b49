"""Distillation: a small student learns a large teacher's audio embedding, as FRILL did."""
