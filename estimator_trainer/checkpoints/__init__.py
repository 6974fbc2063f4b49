"""Finding, checking, restoring and copying checkpoints."""
