"""The maths language: text, expression trees, their derivatives and their values."""
