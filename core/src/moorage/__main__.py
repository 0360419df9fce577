"""`python -m moorage`."""

from moorage._cli.main import main

main()
