"""From records to a dataset and a NetCDF file, and back."""
