from dimsim.cli.main import main

main()
