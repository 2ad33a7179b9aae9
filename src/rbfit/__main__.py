from rbfit.cli import main

main()
