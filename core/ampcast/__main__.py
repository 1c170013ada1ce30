"""`python -m ampcast`."""

from ampcast.cli import main

main()
