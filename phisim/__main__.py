"""`python -m phisim`."""

from phisim.cli import main

if __name__ == "__main__":
    main()
