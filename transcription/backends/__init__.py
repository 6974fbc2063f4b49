"""Back ends, which compute a network's outputs. All before and after that is the `Family`'s."""
