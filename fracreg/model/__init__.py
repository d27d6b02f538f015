"""Problems, as every method reads them, and solutions, as every method returns them."""
