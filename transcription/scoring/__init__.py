"""Scoring a model or another system on a data set, and comparing the results."""
