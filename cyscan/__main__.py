from cyscan.cli import main

main()
