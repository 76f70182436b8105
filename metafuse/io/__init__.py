"""Reading files into checked records, and writing files. This package does not depend on `Run` or `Qrels`."""
