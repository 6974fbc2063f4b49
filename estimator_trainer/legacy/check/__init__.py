"""`--check`: what would fail under the launcher, found without running the program.

The launcher starts this package as it would start the program, so both see the same libraries.
`statements` and `expressions` walk the source, and ask `libraries` for each name. `findings`
sorts what is missing by whether the line runs, and by whether the original TensorFlow had it.
"""
