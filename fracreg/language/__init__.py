"""The maths language: text to expression trees, their derivatives, their values, and bounds on them."""
