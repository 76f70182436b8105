"""The built-in normalizers and fusions. catalogue.py gives them their names."""
