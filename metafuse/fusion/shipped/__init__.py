"""The shipped normalizers and fusions. catalogue.py, one level up, gives their names."""
