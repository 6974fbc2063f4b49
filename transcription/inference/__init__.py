"""The parts of `transcriber`: back ends, options, the result and its files; and live audio."""
