"""Brust and Denzler's study, which also runs the analyses of the hierarchy."""
