"""`python -m luminal` is the command `luminal`."""

from luminal.llm.cli import main

main()
