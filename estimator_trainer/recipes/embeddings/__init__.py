"""What distillation and inversion share: the log-mel front end, teachers, and their files."""
