"""Other libraries' arrays, in and out. A library is imported only once its object is seen."""
