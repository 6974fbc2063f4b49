"""The console commands: one module each, with `main(argv) -> exit status`."""
