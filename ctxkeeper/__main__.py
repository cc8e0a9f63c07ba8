from ctxkeeper.cli import main

main()
