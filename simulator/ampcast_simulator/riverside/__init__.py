"""Riverside, an invented 33/11 kV substation. Every value is a function of the time alone."""
