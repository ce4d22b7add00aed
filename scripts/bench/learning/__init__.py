"""The parts of `bench.sh study`."""
