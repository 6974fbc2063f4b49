"""A run's folder, and the steps that every task shares."""
