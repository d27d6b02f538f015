"""The march through time. Read `march` first: it calls `step`, `control` and `start`, and they call the rest."""
