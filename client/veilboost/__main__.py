from veilboost.cli import main

main()
