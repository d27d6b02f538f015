"""The march through time. Read `shapes`, `system` and `position`, and then `march`."""
