"""Import paths of the first release, kept for programs that use them. Add nothing here."""
