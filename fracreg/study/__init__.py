"""From a study file to validated runs."""
