"""Tables and charts, and their output formats. Every format escapes users' text, so it is never read as markup."""
