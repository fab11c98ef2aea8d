"""``python -m manylabel`` runs the command line."""

from manylabel.cli.main import main

if __name__ == "__main__":
    main()
