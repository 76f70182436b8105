"""Tables and charts, and every format that they are drawn in. In each format, users' text stays text."""
