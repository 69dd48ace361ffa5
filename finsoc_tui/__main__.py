from finsoc_tui.cli import main

if __name__ == "__main__":
    main()
