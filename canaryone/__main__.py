from canaryone.cli import main

main()
