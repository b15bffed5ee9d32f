from surglake_cli.app import main

main()
