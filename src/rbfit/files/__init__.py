"""Reading CSV, Excel, Parquet, ARFF and LIBSVM files, a piece at a time."""
