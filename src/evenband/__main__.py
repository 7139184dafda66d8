from evenband.cli import main

main()
