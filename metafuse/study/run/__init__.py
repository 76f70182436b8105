"""Running a study's trials, storing them and summarising them."""
