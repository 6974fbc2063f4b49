"""The session hooks that make up training. They read each step, report it and save checkpoints."""
