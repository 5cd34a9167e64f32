"""Times `runner` beside its peers. `scripts/bench` sets up and runs it."""
