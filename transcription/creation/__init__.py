"""Writing data sets as the records that the original wrote."""
