"""Reading files into checked records, and writing files. It knows nothing of `Run` and `Qrels`."""
