"""One run from start to end: solve it, judge it, record it, and restore it from its record."""
