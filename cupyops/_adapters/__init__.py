"""One adapter for each array library. A library is imported only once its object is seen."""
