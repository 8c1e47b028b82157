"""Side-by-side timing of promptcblue and its peers. Run `python -m benchmarks --help`."""
