"""Tables and figures of a result, for the terminal and for a page."""
